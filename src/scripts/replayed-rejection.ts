import type { Journal } from '../journal/journal.js';
import { type KeyOptions, withKey } from '../journal/keys.js';
import { statusFault } from '../reply/server-words.js';
import { isReplayedRejection } from '../retry/effect.js';
import type { Exchange, Fetch, Hop, Script } from './task.js';

/** Gets past a rejection that the API stored under a write's key, and gives back though its cause may have gone. */
export function* renewingKeys(
  hop: Hop,
  fetch: Fetch,
  journal: Journal,
  keyOptions: KeyOptions,
  accept: ReadonlySet<number>,
): Script<Exchange> {
  const exchange = yield* fetch(hop);
  const { reply, request, fault, doubtful, applied } = exchange;
  const { entries } = hop;
  if (!reply || fault || applied || !isReplayedRejection(reply) || accept.has(reply.status)) return exchange;
  // The rejection may then be the server's way of saying that it is done.
  if (hop.request.effect === 'read' || doubtful || entries.some((entry) => journal.ledger.wasEverInDoubt(entry)))
    return exchange;
  if (keyOptions.ownKey !== undefined) {
    const { code, message } = statusFault(reply, request.secrets);
    const advice = "the API replayed this from an earlier try, so the row's idempotency key must change";
    return { ...exchange, fault: { code, message: `${message} (${advice})` } };
  }
  journal.append({ type: 'renew', entries });
  return yield* fetch({ ...hop, ...withKey(hop.request, journal.ledger, entries, keyOptions) });
}
