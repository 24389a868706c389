import type { Fault, Request } from '../exchange.js';
import { tagOf } from '../journal/keys.js';
import type { Answer, Savings } from '../journal/records.js';
import { isFault } from '../request/prepared-row.js';
import { mask } from '../secrets/mask.js';
import { type RowScript, recoverReply, sendOnce } from './doubts.js';
import { pageObjection } from './next-page.js';
import type { OpenRow } from './open-row.js';
import type { Step } from './step.js';
import type { TaskResult } from './task.js';

/** Takes a row through its steps, from wherever an earlier invocation left it. */
export function* runSteps(row: OpenRow): RowScript<TaskResult> {
  const { journal, steps } = row.context;
  const { ledger } = journal;
  const earlier = steps.map(({ name }) => ledger.steps.named(row.entry, name));
  const hasActed = (entry: number | undefined): entry is number =>
    entry !== undefined && (ledger.hasWritten(entry) || ledger.isApplied(entry));
  const lastWritten = earlier.findLastIndex(hasActed);
  const thrift: Record<string, number> = {};
  const warnings = new Set<string>();
  const end = (outcome: Answer['outcome'], error?: Fault): TaskResult => ({
    answers: [{ entries: [row.entry], outcome, error, warnings: warnings.size > 0 ? [...warnings] : undefined }],
    thrift: Object.keys(thrift).length > 0 ? (thrift satisfies Savings) : undefined,
  });

  /** Until a row has written, its reads are made afresh. After that they stand, unless they date from before the write. */
  const stands = ({ index }: Step, entry: number): boolean =>
    ledger.outcomeOf(entry) === 'ok' &&
    lastWritten >= 0 &&
    (index <= lastWritten || ledger.placeOf(entry) > ledger.intentPlaceOf(earlier[lastWritten] ?? 0));

  for (const step of steps) {
    const before = earlier[step.index];
    if (before !== undefined && stands(step, before)) {
      for (const code of journal.stateOf(before).warnings ?? []) warnings.add(code);
      yield* recoverReply(step, before, row);
      continue;
    }
    const answer = yield* runStep(
      row,
      step,
      step.index < lastWritten ? 'passed' : hasActed(before) ? 'begun' : 'open',
      thrift,
    );
    if (!answer) continue;
    row.earlyAnswers.push({ ...answer, interim: true });
    for (const code of answer.warnings ?? []) warnings.add(code);
    const { outcome, error } = answer;
    if (outcome !== 'ok') return end(outcome, error && { ...error, message: `step ${step.name}: ${error.message}` });
  }
  return end('ok');
}

/**
 * Gives nothing if the step is passed over. Steps never jump back, so one that lies before a write has `passed`. One
 * that has `begun` to write goes on whatever its condition now says.
 */
function* runStep(
  row: OpenRow,
  step: Step,
  standing: 'passed' | 'begun' | 'open',
  thrift: Record<string, number>,
): RowScript<Answer | undefined> {
  const { journal } = row.context;
  const templates = row.templatesOf(step);
  const entryFor = (request?: Request): number =>
    journal.stepEntry(row.entry, step.name, { identity: templates.digest(), filled: request ? digestOf(request) : 0 });
  const unsent = (error: Fault): Answer => {
    const entry = entryFor();
    // A write that was begun is not undone by the failure to fill it in again.
    const isOpen = journal.ledger.isDoubtful(entry) || journal.ledger.hasOpenPoll(entry);
    return { entries: [entry], outcome: isOpen ? 'unknown' : 'failed', error };
  };

  const isDue = standing === 'open' ? yield* row.fill((picks) => templates.isDue(picks)) : standing === 'begun';
  if (isFault(isDue)) return unsent(isDue);
  if (!isDue) return void journal.passOver(row.entry, step.name);
  const prepared = yield* row.fill((picks) => templates.prepare(picks));
  if (isFault(prepared)) return unsent(prepared);
  const objection = step.options.pages && pageObjection(prepared.request, step.options.pages);
  if (objection) return unsent(objection);

  const sent = yield* sendOnce({ step, rows: [row.index], entries: [entryFor(prepared.request)], prepared }, row);
  for (const [saving, count] of Object.entries(sent.thrift ?? {})) thrift[saving] = (thrift[saving] ?? 0) + count;
  const [answer] = sent.answers;
  if (answer) row.keep(step, answer, sent.exchange?.reply);
  return answer;
}

function digestOf({ method, shownOrigin, shownPath, body = '', upload, secrets }: Request): number {
  return tagOf(`${method} ${shownOrigin}${shownPath}`, upload?.digest ?? mask(body, secrets));
}
