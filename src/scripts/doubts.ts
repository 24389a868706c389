import type { Fault } from '../exchange.js';
import type { Answer } from '../journal/records.js';
import { judge } from '../judge/judge.js';
import { JsonDocument } from '../reply/json-document.js';
import { replyWith } from '../reply/reply-body.js';

import { isFault } from '../request/prepared-row.js';
import type { ScriptContext } from './context.js';
import type { Call } from './hops.js';
import { isWhole, type OpenRow, withPickedSecrets } from './open-row.js';
import { openPollOf } from './polls.js';
import { type CallResult, send } from './send.js';
import type { Step } from './step.js';
import { type Exchange, type Hop, mayRepeat, type Script } from './task.js';
import { ask, type Found, queryDigest } from './verify-query.js';

export const KEY_CHANGED: Fault = {
  code: 'key-changed',
  message:
    'it may have gone through, and its request, idempotency key, key header or pack is no longer what it was, so a ' +
    'repeat would not be recognised. Put that back as it was, or use settle',
};

/** How often a write goes in one invocation, if it is lost each time and then found not to have happened. */
const MAX_SENDS = 4;

export type VerifyVerdict =
  Found | { readonly kind: 'not-done' } | { readonly kind: 'unsettled'; readonly why: string };

/** What left a write in doubt, if this invocation sent it. Its times are by `Clock.nowMs`. */
interface LostAttempt {
  readonly sentMs: number;
  readonly endedMs: number;
  readonly shownOrigin: string;
  readonly error: Fault | undefined;
}

/** A write that waits to be verified. Its row's script stands still until `verdict` is set. */
export interface Doubt {
  readonly row: OpenRow;
  readonly step: Step;
  readonly entry: number;
  /** It is known to have been made, and only its record is sought. */
  readonly wasMade: boolean;
  readonly lost: LostAttempt | undefined;
  verdict?: VerifyVerdict;
}

/** A script that may also wait for a verdict. */
export type RowScript<Result> = Generator<Hop | Doubt, Result, Exchange>;

/** Sends one row's call, unless that could do it twice. A write in doubt is verified, if its step says how. */
export function* sendOnce(call: Call, row: OpenRow): RowScript<CallResult> {
  const { step, entries } = call;
  const { journal, clock } = row.context;
  const [entry = 0] = entries;
  let sent = heldBack(call, row.context);
  if (!sent) yield* lookForPriorRecord(call, row);
  for (let sends = 0; ; ) {
    if (!sent) sends += 1;
    sent ??= yield* send(call, row);
    const { exchange, isPolling } = sent;
    const [answer] = sent.answers;
    if (answer?.outcome !== 'unknown' || step.options.verifyUrl === undefined || isPolling) return sent;

    if (exchange) row.earlyAnswers.push({ ...answer, interim: true });
    const lost = exchange && lostAttempt(exchange, answer, clock.nowMs());
    const verdict = yield* verdictOn({ row, step, entry, wasMade: answer.applied === true, lost });
    if (verdict.kind === 'unsettled') return { answers: [{ ...answer, unsettled: verdict.why }] };
    const settle = (settled: Answer): void =>
      journal.append({ type: 'answers', atMs: clock.wallMs(), answers: [{ ...settled, interim: true }] });
    if (verdict.kind === 'not-done') {
      settle({ entries, outcome: 'pending', settled: 'verify' });
      if (sends >= MAX_SENDS) return { answers: [{ ...answer, outcome: 'failed' }] };
    } else {
      const found = asReply(verdict, call);
      const { pollUrl, until } = step.options;
      const isOver = !until || until.holds({ document: new JsonDocument(verdict.record) });
      if (found.answer.outcome !== 'ok' || (pollUrl === undefined && isOver)) {
        return { answers: [{ ...found.answer, settled: 'verify' }], exchange: found.exchange };
      }
      // The record shows that the job was submitted, and not how it ended.
      settle({ entries, outcome: 'pending', reply: found.answer.reply, poll: { url: '' }, settled: 'verify' });
    }
    sent = undefined;
  }
}

/** Seeks the record of a write that is `ok` though its reply is not known, as after `settle --done`, for its picks. */
export function* recoverReply(step: Step, entry: number, row: OpenRow): RowScript<void> {
  const { reply, pages } = row.context.journal.stateOf(entry);
  row.keep(step, { entries: [entry], reply, pages });
  if (isWhole(reply) || step.options.verifyUrl === undefined || step.options.picks.length === 0) return;
  const prepared = yield* row.fill((picks) => row.templatesOf(step).prepare(picks));
  if (isFault(prepared)) return;
  const verdict = yield* verdictOn({ row, step, entry, wasMade: true, lost: undefined });
  if (verdict.kind !== 'found') return;
  const { answer, exchange } = asReply(verdict, { step, rows: [row.index], entries: [entry], prepared });
  row.earlyAnswers.push({ entries: [entry], outcome: 'ok', reply: answer.reply, interim: true });
  row.keep(step, answer, exchange.reply);
}

/** The answer that stands, if an earlier invocation may have made this write and it must not go again. */
function heldBack(call: Call, { journal, hops, options }: ScriptContext): CallResult | undefined {
  const { ledger } = journal;
  const { entries } = call;
  const [entry = 0] = entries;
  if (!ledger.mayHaveActed(entry) || openPollOf(journal, entry, call.step)) return undefined;
  const hop = hops.of(call);
  const intent = ledger.doubtOf(entry)?.intent;
  const applied = ledger.isApplied(entry) || undefined;
  const isWanted = options.resendUnknown || (mayRepeat(hop) && !applied);
  const isRecognised = !intent || intent.keyTag === hop.keyTag || hop.request.effect !== 'create';
  if (isWanted && isRecognised && !ledger.isKept(entry)) return undefined;
  const { outcome, error, reply } = journal.stateOf(entry);
  return { answers: [{ entries, outcome, error: isWanted ? KEY_CHANGED : error, reply, applied }] };
}

function lostAttempt({ request, sentMs, endedMs }: Exchange, { error }: Answer, nowMs: number): LostAttempt {
  return { sentMs: sentMs ?? nowMs, endedMs: endedMs ?? nowMs, shownOrigin: request.shownOrigin, error };
}

function* verdictOn(doubt: Doubt): RowScript<VerifyVerdict> {
  for (;;) {
    yield doubt;
    if (doubt.verdict) return doubt.verdict;
  }
}

/** A record that predates us shows only while its row is unsent, so each invocation asks for one row of each step. */
function* lookForPriorRecord({ step, entries: [entry = 0], prepared }: Call, row: OpenRow): Script<void> {
  const { journal, stepsLookedAt } = row.context;
  const isNew = prepared.request.effect === 'create' && journal.ledger.intentPlaceOf(entry) === 0;
  if (step.options.verifyUrl === undefined || !isNew || stepsLookedAt.has(step)) return;
  stepsLookedAt.add(step);
  const { kind } = yield* ask(row, step, { maxAttempts: 1 });
  const query = kind === 'found' || kind === 'several' ? queryDigest(row, step) : undefined;
  if (query !== undefined) journal.append({ type: 'prior', query });
}

/** The record is judged, and picked from, as if it were the write's own reply. */
function asReply(
  { record, secrets }: Found,
  { step, entries, prepared }: Call,
): { answer: Answer; exchange: Exchange } {
  const request = { ...prepared.request, secrets: [...prepared.request.secrets, ...secrets] };
  const reply = replyWith(new JsonDocument(record), 200, {});
  const exchange = withPickedSecrets({ request, reply, fault: undefined, doubtful: false, applied: true }, step);
  return { exchange, answer: judge({ entries, request }, exchange, { ...step.options, items: undefined }) };
}
