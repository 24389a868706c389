import type { Journal } from './journal.js';

/** A request that counts against a stated limit. */
export interface JournalledSend {
  /** Its quota's scope, or else its host. */
  readonly owner: string;
  readonly atWallMs: number;
  readonly cost: number;
  readonly tokens: number;
  readonly throttled: boolean;
}

/** The requests that a journal knows to have left, or that may have. */
export function* earlierSends(journal: Journal): Iterable<JournalledSend> {
  const openIntents = new Map<number | undefined, number>();
  let last: JournalledSend | undefined;
  // An intent names no host, so a write that a kill left unanswered is taken to be like the request before it.
  function* killed(): Iterable<JournalledSend> {
    for (const atWallMs of openIntents.values()) if (last) yield { ...last, atWallMs, throttled: false };
    openIntents.clear();
  }
  for (const record of journal.records()) {
    if (record.type === 'intent') openIntents.set(record.entries[0], record.atMs);
    else if (record.type === 'start') yield* killed();
    else if (record.type === 'withdraw' || record.type === 'attempt') openIntents.delete(record.entries[0]);
    if (record.type !== 'attempt' || record.unsent) continue;
    const { scope, host, atMs, durationMs, cost = 1, tokens = 0, throttled = false } = record;
    last = { owner: scope ?? host, atWallMs: atMs + durationMs, cost, tokens, throttled };
    yield last;
  }
}
