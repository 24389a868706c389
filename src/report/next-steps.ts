import { plainText } from '../text/plain-text.js';
import { counted, formatCount } from '../text/units.js';
import { formatDate } from './phrases.js';
import type { Report } from './report.js';

const MAX_RANGES = 20;
const MAX_STOPS = 5;

export interface NextStep {
  readonly text: string;
  readonly command?: string;
  /** It is one of the choices that the step before it offers. */
  readonly isChoice?: true;
}

/** What to do now, as lines for a terminal. A command ends its line, so that it can be copied. */
export function nextSteps(report: Report, target: string): string[] {
  return planNextSteps(report, target).map(
    ({ text, command, isChoice }) => `${isChoice ? '  - ' : ''}${text}${command ? ` ${command}` : ''}`,
  );
}

export function planNextSteps(report: Report, target: string): NextStep[] {
  const folder = shellWord(target.startsWith('-') ? `./${target}` : target);
  if (report.state === 'live') {
    const { pausedUntil } = report.time;
    const pause = pausedUntil ? `, and an API has asked it to wait until ${formatDate(pausedUntil)}` : '';
    return [{ text: `The run is still going${pause}. To look again:`, command: `ratebatch report ${folder}` }];
  }
  const resume = `ratebatch resume ${folder}`;
  return [
    ...reasonsToStop(report),
    ...stepsToGoOn(report, resume),
    ...stepsOutOfDoubt(report, folder),
    ...report.errorBodies.map(({ rows, exampleRow, exampleBody, rule }) => ({
      text:
        `${counted(rows, 'ok row has a reply that looks like an error', 'ok rows have replies that look like errors')}` +
        ` (row ${exampleRow}: ${exampleBody}). To count such replies as failed, without sending them again:`,
      command: `${resume} --fail-if ${shellWord(rule)}`,
    })),
  ];
}

function reasonsToStop({ stops }: Report): NextStep[] {
  const messages = [...new Set(stops.map(({ message }) => message))];
  const steps = messages.slice(0, MAX_STOPS).map((message) => ({ text: plainText(message, 1000) }));
  const more = messages.length - steps.length;
  return more > 0 ? [...steps, { text: `See "stops" in report.json for ${formatCount(more)} more.` }] : steps;
}

function stepsToGoOn({ rows, state, causes }: Report, command: string): NextStep[] {
  const applied = causes.reduce(
    (sum, cause) => sum + (cause.applied && cause.outcome === 'failed' ? cause.rows : 0),
    0,
  );
  const toSend = Object.entries({ pending: rows.pending, failed: rows.failed - applied, skipped: rows.skipped }).filter(
    ([outcome, count]) => count > 0 && (outcome !== 'skipped' || rows.failed > applied || rows.pending > 0),
  );
  const steps: NextStep[] = [];
  if (toSend.length > 0) {
    const isRejected = causes.some(
      ({ outcome, status }) => outcome === 'failed' && status && status >= 400 && status < 500,
    );
    const mend = isRejected ? 'Correct what the API rejected. Then, to' : 'To';
    const total = toSend.reduce((sum, [, count]) => sum + count, 0);
    const outcomes = toSend
      .map(([outcome]) => outcome)
      .join(', ')
      .replace(/, (?=\w+$)/, ' and ');
    steps.push({ text: `${mend} send only the ${counted(total, `${outcomes} row`)}:`, command });
  } else if (state === 'killed') steps.push({ text: 'To finish, and write the result files:', command });
  if (applied > 0) {
    const text = `The API took ${counted(applied, 'change')} that then failed by --fail-if. Such a row is sent again only`;
    steps.push({ text: `${text} once it is corrected, or with:`, command: `${command} --resend-unknown` });
  }
  if (rows.invalid > 0) steps.push({ text: `Correct the ${counted(rows.invalid, 'invalid row')}, then:`, command });
  return steps;
}

function stepsOutOfDoubt({ rows, problemRows }: Report, folder: string): NextStep[] {
  if (rows.unknown === 0) return [];
  const numbers = problemRows.listed.filter(({ outcome }) => outcome === 'unknown').map(({ row }) => row);
  const ranges = rangesOf(numbers).slice(0, MAX_RANGES);
  const more = ranges.reduce((left, [first, last]) => left - (last - first + 1), rows.unknown);
  const list = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(',');
  const isOne = rows.unknown === 1;
  const them = isOne ? 'it' : 'them';
  // In a sentence, 412,777 would read as one number.
  const which = isOne
    ? `Row ${list} is`
    : `Rows ${list.replaceAll(',', ', ')}${more > 0 ? ` and ${formatCount(more)} more` : ''} are`;
  const settle = `ratebatch settle ${folder}`;
  const named = more > 0 ? 'ROWS' : list;
  const choices = [
    {
      text: `Check with the API. ${isOne ? 'If it went through' : 'Name only those that went through'}:`,
      command: `${settle} --done ${named}`,
    },
    {
      text: `${isOne ? 'If it did not' : 'Name those that did not'}, for the next resume to send:`,
      command: `${settle} --not-done ${named}`,
    },
    {
      text: `If the API honours idempotency keys, it is safe to repeat ${them}:`,
      command: `ratebatch resume ${folder} --idempotent`,
    },
    {
      text: `If doing ${them} twice would do no harm:`,
      command: `ratebatch resume ${folder} --resend-unknown`,
    },
  ];
  const text = `${which} unknown: ${isOne ? 'it' : 'they'} may have gone through, so ratebatch does not repeat ${them} unless you say so.`;
  return [{ text }, ...choices.map((choice) => ({ ...choice, isChoice: true as const }))];
}

/** Rising numbers as pairs of a first and a last. */
function rangesOf(numbers: readonly number[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const number of numbers) {
    const range = ranges.at(-1);
    if (range?.[1] === number - 1) range[1] = number;
    else ranges.push([number, number]);
  }
  return ranges;
}

function shellWord(word: string): string {
  if (process.platform === 'win32') return /^[\w./:\\-]+$/.test(word) ? word : `"${word}"`;
  return /^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
