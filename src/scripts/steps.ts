import type { Fault, Request } from '../exchange.js';
import type { Answer, Savings } from '../journal/records.js';
import { digestOfTexts } from '../request/fingerprint.js';
import { isFault } from '../request/prepared-row.js';
import { mask } from '../secrets/mask.js';
import { type RowScript, recoverReply, sendOnce } from './doubts.js';
import { pageObjection } from './next-page.js';
import type { OpenRow } from './open-row.js';
import type { CallResult } from './send.js';
import type { Step } from './step.js';
import { StepProgress } from './step-progress.js';
import type { TaskResult } from './task.js';

const OUT_OF_ORDER: Fault = {
  code: 'step-order',
  message: 'nothing was sent, since it stands before a write that this row has already made. Move it after that step',
};

/** Takes a row through its steps, from wherever an earlier invocation left it. */
export function* runSteps(row: OpenRow): RowScript<TaskResult> {
  const { journal, steps } = row.context;
  const progress = new StepProgress(row);
  const thrift: Record<string, number> = {};
  const warnings = new Set<string>();
  const end = (outcome: Answer['outcome'], error?: Fault): TaskResult => ({
    answers: [{ entries: [row.entry], outcome, error, warnings: warnings.size > 0 ? [...warnings] : undefined }],
    thrift: Object.keys(thrift).length > 0 ? (thrift satisfies Savings) : undefined,
  });

  for (const step of steps) {
    if (progress.staysPassedOver(step)) continue;
    const standing = progress.standingEntry(step);
    if (standing !== undefined) {
      for (const code of journal.stateOf(standing).warnings ?? []) warnings.add(code);
      yield* recoverReply(step, standing, row);
      continue;
    }
    progress.noteRun(step);
    const sent = yield* runStep(row, step, progress);
    for (const [saving, count] of Object.entries(sent.thrift ?? {})) thrift[saving] = (thrift[saving] ?? 0) + count;
    const [answer] = sent.answers;
    if (!answer) continue;
    row.keep(step, answer, sent.exchange?.reply);
    row.earlyAnswers.push({ interim: true, ...answer });
    for (const code of answer.warnings ?? []) warnings.add(code);
    const { outcome, error } = answer;
    if (outcome !== 'ok') return end(outcome, error && { ...error, message: `step ${step.name}: ${error.message}` });
  }
  return end('ok');
}

/** Gives no answer if the step is passed over. One that has begun to write goes on whatever its condition now says. */
function* runStep(row: OpenRow, step: Step, progress: StepProgress): RowScript<CallResult> {
  const { journal } = row.context;
  const templates = row.templatesOf(step);
  const entryFor = (request?: Request): number =>
    journal.stepEntry(row.entry, step.name, { identity: templates.digest(), filled: request ? digestOf(request) : 0 });
  const unsent = (error: Fault): CallResult => {
    const entry = entryFor();
    // A write that was begun is not undone by the failure to fill it in again.
    const isOpen = journal.ledger.isDoubtful(entry) || journal.ledger.hasOpenPoll(entry);
    return { answers: [{ entries: [entry], outcome: isOpen ? 'unknown' : 'failed', error }] };
  };

  const hasWritten = progress.hasWritten(step);
  const isDue = hasWritten || (yield* row.fill((picks) => templates.isDue(picks)));
  if (isFault(isDue)) return unsent(isDue);
  if (!isDue) {
    journal.passOver(row.entry, step.name);
    return { answers: [] };
  }
  const prepared = yield* row.fill((picks) => templates.prepare(picks));
  if (isFault(prepared)) return unsent(prepared);
  if (prepared.request.effect !== 'read' && !hasWritten && progress.isBehind(step)) return unsent(OUT_OF_ORDER);
  const objection = step.options.pages && pageObjection(prepared.request, step.options.pages);
  if (objection) return unsent(objection);
  return yield* sendOnce({ step, rows: [row.index], entries: [entryFor(prepared.request)], prepared }, row);
}

function digestOf({ method, shownOrigin, shownPath, body = '', upload, secrets }: Request): number {
  return digestOfTexts([method, shownOrigin, shownPath, upload?.digest ?? mask(body, secrets)]);
}
