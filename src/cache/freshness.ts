import type { Headers } from '../exchange.js';
import { readHttpDateMs } from '../signals/values.js';
import type { CacheEntry } from './cache-store.js';

// The rules of https://www.rfc-editor.org/rfc/rfc9111 for a private cache that never guesses at a lifetime.

/** https://www.rfc-editor.org/rfc/rfc9110#section-15.1, less 206: a range is never asked for through the cache. */
const CACHEABLE_STATUSES = new Set([200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501]);

export function isStorable({ status, headers }: CacheEntry, asked: Headers): boolean {
  const directives = directivesOf(headers);
  if (directives.has('no-store') || directivesOf(asked).has('no-store') || headers.vary?.includes('*')) return false;
  const isInvited = ['max-age', 'public', 'private'].some((name) => directives.has(name)) || 'expires' in headers;
  return CACHEABLE_STATUSES.has(status) || (isInvited && status !== 202 && status !== 206);
}

/** `ttlMs` counts from when the entry was stored, and outranks what the reply says. */
export function isFresh(entry: CacheEntry, asked: Headers, ttlMs: number | undefined, wallMs: number): boolean {
  const wishes = directivesOf(asked);
  const heldMs = wallMs - entry.storedMs;
  const ageMs = ageWhenStoredMs(entry) + heldMs;
  if (heldMs < 0 || wishes.has('no-cache') || wishes.has('no-store')) return false;
  if (wishes.has('max-age') && ageMs >= secondsAsMs(wishes.get('max-age'))) return false;
  if (ttlMs !== undefined) return heldMs < ttlMs;
  // The headers at the end of a redirect do not say for how long it will lead there.
  return entry.finalUrl === undefined && ageMs + secondsAsMs(wishes.get('min-fresh')) < lifetimeMs(entry);
}

function lifetimeMs({ headers, storedMs }: CacheEntry): number {
  const directives = directivesOf(headers);
  if (directives.has('no-cache')) return 0;
  if (directives.has('max-age')) return secondsAsMs(directives.get('max-age'));
  const expiresMs = readHttpDateMs(headers.expires);
  return expiresMs === null ? 0 : expiresMs - (readHttpDateMs(headers.date) ?? storedMs);
}

/** Section 4.2.3. `Date` is rounded down to a second, which is no sign of age. */
function ageWhenStoredMs({ headers, storedMs }: CacheEntry): number {
  const apparentMs = storedMs - (storedMs % 1000) - (readHttpDateMs(headers.date) ?? storedMs);
  return Math.max(apparentMs, secondsAsMs(headers.age?.split(',')[0]));
}

/** Names are in lower case. Of two with one name, the first counts. */
function directivesOf(headers: Headers): Map<string, string | undefined> {
  const text = headers['cache-control'] ?? headers.pragma ?? '';
  const found = Array.from(text.toLowerCase().matchAll(/([\w-]+)(?:\s*=\s*(?:"([^"]*)"|([^,\s]*)))?/g));
  return new Map(found.reverse().map(([, name = '', quoted, bare]) => [name, quoted ?? bare]));
}

/** 0 for anything but whole seconds. */
function secondsAsMs(text = ''): number {
  return /^\s*\d+\s*$/.test(text) ? Number(text) * 1000 : 0;
}
