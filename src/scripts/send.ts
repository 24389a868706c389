import type { Answer } from '../journal/records.js';
import { judge } from '../judge/judge.js';
import type { ScriptContext } from './context.js';
import { download } from './downloads.js';
import type { Call } from './hops.js';
import type { PageOptions } from './next-page.js';
import { type OpenRow, withPickedSecrets } from './open-row.js';
import type { PairingOptions } from './pack-pairing.js';
import { type PackMember, sendPack } from './packs.js';
import { paginate } from './pages.js';
import { openPollOf, Polling } from './polls.js';
import { renewingKeys } from './replayed-rejection.js';
import type { Exchange, Fetch, Hop, Script, TaskResult } from './task.js';

export interface CallResult extends TaskResult {
  /** The last, with its reply as it came. */
  readonly exchange?: Exchange;
  /** The job that it began has not been seen to end. */
  readonly isPolling?: boolean;
}

/** Makes a call that only needs its reply judged. Most are such, and it is all that they pay for. */
export function* sendPlain(call: Call, context: ScriptContext): Script<TaskResult> {
  const hop = context.hops.of(call);
  const exchange = yield* fetchOf(call, context)(hop);
  return withSharers(call, { answers: [judge(hop, exchange, call.step.options)], thrift: exchange.thrift });
}

/** Makes a call with all that its step asks for: polls, and then a file, pages or a pack's results. */
export function* send(call: Call, row: OpenRow): Script<CallResult> {
  const { context } = row;
  const { step, prepared, entries } = call;
  const { options } = step;
  let exchange: Exchange | undefined;
  const once = fetchOf(call, context);
  const submit: Fetch = (hop) => changing(once(hop), (made) => withPickedSecrets(made, step));
  const isPolled = options.poll || openPollOf(context.journal, entries[0] ?? 0, step) !== undefined;
  const polling = isPolled ? new Polling(row, step, submit) : undefined;
  const keep = (made: Exchange): Exchange => {
    exchange = made;
    return made;
  };
  const fetch: Fetch = (hop) => changing(polling ? polling.fetch(hop) : submit(hop), keep);

  let result: TaskResult;
  if (context.options.pack) result = yield* sendAsPack(call, row, fetch, context.options.pack);
  else {
    const hop = context.hops.of(call);
    const { journal } = context;
    if (prepared.savePath !== undefined)
      result = { answers: [yield* download(hop, prepared.savePath, fetch, options)] };
    else if (options.pages && !polling)
      result = yield* paginate(hop, { fetch, journal, pages: options.pages, options });
    else {
      const last = yield* fetch(hop);
      result =
        options.pages && !last.fault && !polling?.isOpen
          ? yield* paginateResult(hop, polling?.lastPoll, last, { call, context, pages: options.pages })
          : { answers: [judge(hop, last, options)], thrift: last.thrift };
    }
    result = withSharers(call, result);
  }
  const { answers, split, thrift } = result;
  return { answers: polling?.conclude(answers) ?? answers, split, thrift, exchange, isPolling: polling?.isOpen };
}

/** A generator function that is made anew for each row costs V8 a prototype and a map, so this one serves all. */
function* changing(script: Script<Exchange>, change: (exchange: Exchange) => Exchange): Script<Exchange> {
  return change(yield* script);
}

function fetchOf({ step, prepared: { request, ownKey } }: Call, { journal, prepared, options }: ScriptContext): Fetch {
  const { poll, pages, keyHeader, accept } = step.options;
  // A stored reply cannot say how a job stands, and a stored credential is masked.
  if (request.effect === 'read') return poll || step.credentialPicks.length > 0 ? step.fetchAfresh : step.fetch;
  if (pages) return step.fetch;
  const envelope = options.pack && prepared.envelope.source;
  return (hop) => renewingKeys(hop, step.fetch, journal, { header: keyHeader, ownKey, envelope }, accept);
}

function withSharers({ rows }: Call, result: TaskResult): TaskResult {
  return rows.length === 1 ? result : { ...result, thrift: { ...result.thrift, dedupe: rows.length - 1 } };
}

function* sendAsPack(call: Call, row: OpenRow, fetch: Fetch, pack: PairingOptions): Script<TaskResult> {
  const { prepared, journal, hops, clock, random, options, taskOf } = row.context;
  const { ledger } = journal;
  // A pack that is being polled is read as it was sent, though some of its rows may have left the file.
  const entries = journal.pollOf(call.entries[0] ?? 0)?.entries ?? call.entries;
  const present = new Set(call.entries);
  const members = entries.map((entry): PackMember => {
    if (!present.has(entry)) return { row: row.index, entry, body: 'null' };
    const index = ledger.rowIndexOf(entry);
    return { row: index, entry, body: prepared.preparedAt(index).request.body ?? '' };
  });
  const rowsOf = (some: readonly PackMember[]): number[] => some.map((member) => member.row);
  const { maxWaitMs, backoff } = options;
  const maxAttempts = entries.length === present.size ? call.step.options.maxAttempts : 1;
  const { answers, halves } = yield* sendPack(members, {
    hopOf: (some) => {
      const rows = rowsOf(some);
      return hops.of({ ...call, rows, entries: some.map(({ entry }) => entry) });
    },
    fetch,
    journal,
    pack,
    options: { ...call.step.options, maxAttempts, maxWaitMs, backoff },
    clock,
    random,
    earlyAnswers: row.earlyAnswers,
  });
  return halves
    ? { answers, split: halves.map((half) => taskOf(rowsOf(half))) }
    : { answers, thrift: { batch: call.rows.length - 1 } };
}

/** Follows the pages of a job's result, of which `last` is the first. They are read where the job was polled. */
function* paginateResult(
  submission: Hop,
  lastPoll: Hop | undefined,
  last: Exchange,
  { call: { step }, context: { journal }, pages }: { call: Call; context: ScriptContext; pages: PageOptions },
): Script<TaskResult> {
  const first = lastPoll ?? submission;
  let unread: Exchange | undefined = last;
  const fetch: Fetch = function* (hop) {
    const known = hop.request === first.request ? unread : undefined;
    unread = undefined;
    return known ?? (yield* step.fetchAfresh(hop));
  };
  const { answers, thrift } = yield* paginate(first, { fetch, journal, pages, options: step.options });
  if (!lastPoll || submission.request.effect === 'read') return { answers, thrift };
  // The write is done, so a page that fails must not have it sent again.
  const withWrite = (answer: Answer): Answer =>
    answer.error ? { ...answer, outcome: 'unknown', applied: true } : answer;
  return { answers: answers.map(withWrite), thrift };
}
