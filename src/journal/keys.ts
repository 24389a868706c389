import { type Request, withHeader } from '../exchange.js';
import { mask } from '../secrets/mask.js';
import { digest, uuidOf } from '../text/digest.js';
import type { Ledger } from './ledger.js';

// A key is derived anew for each repeat, so a change to a recipe here changes the keys of runs that users hold.

/** What the journal keeps of a key: enough to see that it, or its header, has changed. Never 0. */
export function tagOf(header: string, key: string): number {
  return Number.parseInt(digest(`${header}\n${key}`).slice(0, 12), 16) || 1;
}

/** The key of a batch's entry or pack, after it has been renewed so many times. */
export function derivedKey(salt: string, owner: string, renewals: number): string {
  return uuidOf(renewals === 0 ? `${salt} ${owner}` : `${salt} ${owner} renewed ${renewals}`);
}

export interface KeyOptions {
  readonly header: string;
  readonly ownKey: string | undefined;
  /** For a pack: the source of its envelope. */
  readonly envelope?: string | undefined;
}

export interface Keyed {
  readonly request: Request;
  /** For a `create`, it stands for the key and its header. Otherwise 0. */
  readonly keyTag: number;
  /** Fit to be stored. */
  readonly key: string | undefined;
}

/** Puts a key on a write: its own, or the one derived from the entries of its row, step or pack. A read has none. */
export function withKey(
  request: Request,
  ledger: Pick<Ledger, 'batch' | 'renewalsOf'>,
  entries: readonly number[],
  { header, ownKey, envelope }: KeyOptions,
): Keyed {
  if (request.effect === 'read') return { request, keyTag: 0, key: undefined };
  // Another envelope, or other members, make another request, which needs another key.
  const owner = envelope === undefined ? `${entries[0]}` : `pack ${tagOf('', envelope)} ${entries}`;
  const renewals = entries.reduce((sum, entry) => sum + ledger.renewalsOf(entry), 0);
  const key = ownKey ?? derivedKey(ledger.batch?.salt ?? '', owner, renewals);
  return {
    request: withHeader(request, header, key),
    keyTag: request.effect === 'create' ? tagOf(header, key) : 0,
    key: ownKey === undefined ? key : mask(key, request.secrets),
  };
}
