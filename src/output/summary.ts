import { join } from 'node:path';
import type { Journal } from '../journal/journal.js';
import type { Plan } from '../plan/plan.js';
import { nextSteps } from '../report/next-steps.js';
import { describeProblem, describeWarning, formatDate, formatSum, remarksOn, verdictOf } from '../report/phrases.js';
import type { Report } from '../report/report.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';
import type { Written } from './result-files.js';
import { type Asked, describeTrial } from './trial.js';

const CAUSES_LISTED = 3;
const WARNINGS_LISTED = 8;
/** An invocation that `--max-rows` holds to so few is a trial. */
const TRIAL_ROWS = 5;

export interface Summarized extends Written {
  readonly folder: string;
  readonly journal: Journal;
  readonly plan: Pick<Plan, 'selection' | 'notes'>;
}

export interface SummaryOptions extends Asked {
  readonly maxRows: number;
  readonly sync: boolean;
  readonly steps: readonly (Asked & { readonly name: string })[];
}

/** The closing lines of a run: what happened, where the results are, and what to do next. */
export function summarize(run: Summarized, options: SummaryOptions): string {
  const { report, folder, plan, itemCount } = run;
  const causes = report.causes.slice(0, CAUSES_LISTED);
  const items =
    itemCount === undefined
      ? []
      : [`Items: ${formatCount(itemCount)} in ${join(folder, 'items.csv')} and items.ndjson.`];
  const lines = [
    ...headline(run, options.sync),
    ...causes.map(
      (cause) =>
        `  ${formatCount(cause.rows)} ${cause.outcome}, such as row ${cause.exampleRows[0]}: ${describeProblem(cause)}`,
    ),
    ...report.warnings.slice(0, WARNINGS_LISTED).map((warning) => `Warning: ${describeWarning(warning)}`),
    ...remarksOn(report),
    ...describeSums(report),
    ...plan.notes,
    ...(options.maxRows <= TRIAL_ROWS ? describeTrialRow(run, options) : []),
    ...items,
    `Results: ${join(folder, 'results.csv')}, with results.ndjson and report.html beside it.`,
    ...nextSteps(report, folder),
  ];
  return `${lines.join('\n')}\n`;
}

function headline({ report, plan, journal }: Summarized, isSync: boolean): string[] {
  const { rows, requests, heldBack, savings, time } = report;
  const verdict = verdictOf(report);
  if (plan.selection.count === 0) {
    const { lastSentMs } = journal.ledger;
    const ran = lastSentMs === undefined ? '' : ` It ran on ${formatDate(new Date(lastSentMs).toISOString())}.`;
    if (isSync || rows.total === 0 || rows.ok < rows.total) return [`Nothing was sent. ${verdict}`];
    return [`The batch was already finished, so nothing was sent.${ran} --fresh sends it all again.`, verdict];
  }
  const over = time.invocations > 1 ? `, over ${time.invocations} runs` : '';
  const traffic = `${counted(requests.sent, 'request')} in ${formatDuration(time.runningMs)}${over}`;
  const saved = savings.total > 0 ? `, ${formatCount(savings.total)} saved` : '';
  const explanation = heldBack.by === 'nothing' ? '' : ` ${heldBack.explanation}`;
  return [
    verdict,
    `${traffic}: ${formatCount(requests.retried)} retried, ${formatCount(requests.throttled)} throttled${saved}.${explanation}`,
  ];
}

function describeSums({ sums, rows }: Report): string[] {
  const tried = rows.ok + rows.failed + rows.unknown;
  return Object.entries(sums).map(([name, sum]) => {
    const total = `Total ${plainText(name)}: ${formatSum(sum)}.`;
    if (rows.pending === 0 || tried === 0) return total;
    const forecast = formatSum(Number(((sum / tried) * (tried + rows.pending)).toPrecision(6)));
    return `${total} Estimate for all ${counted(tried + rows.pending, 'row')}: about ${forecast}, going by ${counted(tried, 'row')}.`;
  });
}

/** The first row that this invocation sent, or with `--max-rows 0` none. */
function describeTrialRow({ journal, plan }: Summarized, options: SummaryOptions): string[] {
  const index = plan.selection.states.findIndex((state) => state !== 0);
  if (index < 0) return [];
  const { ledger } = journal;
  const { reply, step, outcome, url = '' } = journal.stateOf(ledger.layout[index] ?? 0);
  if (!reply) return [];
  const asked = options.steps.find(({ name }) => name === step) ?? options;
  return describeTrial(ledger.rowNumberAt(index), url, reply, asked).slice(0, outcome === 'ok' ? undefined : 1);
}
