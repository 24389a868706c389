import { join } from 'node:path';
import type { Fault } from '../exchange.js';
import type { Plan } from '../plan/plan.js';
import { nextSteps } from '../report/next-steps.js';
import { describeProblem, verdictOf } from '../report/phrases.js';
import type { Report } from '../report/report.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';
import type { Blanks } from './result-files.js';

const PROBLEMS_LISTED = 20;
const CAUSES_LISTED = 3;

/** The closing lines of a run: what happened, where the results are, and what to do next. */
export function summarize(report: Report, folder: string, { selection, notes }: Plan, blanks?: Blanks): string {
  const { rows, requests, heldBack, causes, savings } = report;
  const lines = [verdictOf(report)];
  if (selection.count === 0) {
    lines.push(
      rows.ok === rows.total
        ? 'The batch was already finished, so nothing was sent. --fresh sends it all again.'
        : 'Nothing was sent.',
    );
  } else {
    const { runningMs, invocations } = report.time;
    const traffic = `${counted(requests.sent, 'request')} in ${formatDuration(runningMs)}${invocations > 1 ? `, over ${invocations} runs` : ''}`;
    const explanation = heldBack.by === 'nothing' ? '' : ` ${heldBack.explanation}`;
    const saved = savings.total > 0 ? `, ${formatCount(savings.total)} saved` : '';
    lines.push(
      `${traffic}: ${formatCount(requests.retried)} retried, ${formatCount(requests.throttled)} throttled${saved}.${explanation}`,
    );
  }
  for (const cause of causes.filter(({ outcome }) => outcome !== 'pending').slice(0, CAUSES_LISTED)) {
    lines.push(
      `  ${formatCount(cause.rows)} ${cause.outcome}, such as row ${cause.exampleRows[0]}: ${describeProblem(cause)}`,
    );
  }
  if (blanks && rows.ok > 0) lines.push(...describeBlanks(blanks));
  lines.push(
    ...notes,
    `Results: ${join(folder, 'results.csv')}, with results.ndjson and report.html beside it.`,
    ...nextSteps(report, folder),
  );
  return `${lines.join('\n')}\n`;
}

function describeBlanks({ picks, nextPage }: Blanks): string[] {
  const lines = picks.map(
    (name) =>
      `--pick ${plainText(name)} found nothing in any reply. To try another path without sending: resume --max-rows 0 --pick ...`,
  );
  if (nextPage) {
    lines.push('--paginate found no second page for any row. If there are more, point --next at them and add --fresh.');
  }
  return lines;
}

/** The rows that the check of the file found fault with. */
export function describeProblems(faults: ReadonlyMap<number, Fault>): string {
  const lines = [`${counted(faults.size, 'row has a problem', 'rows have problems')}, so nothing was sent.`];
  for (const [row, { message }] of faults) {
    if (lines.length > PROBLEMS_LISTED) break;
    lines.push(`  row ${row + 1}: ${plainText(message, 500)}`);
  }
  if (faults.size > PROBLEMS_LISTED) lines.push(`  and ${formatCount(faults.size - PROBLEMS_LISTED)} more`);
  lines.push('Rows count from 1, below the header. Correct them, or pass --skip-invalid to send the others.');
  return lines.join('\n');
}
