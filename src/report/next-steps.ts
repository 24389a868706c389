import { plainText } from '../text/plain-text.js';
import { counted, formatCount } from '../text/units.js';
import { formatDate, shellWord } from './phrases.js';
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
    ...stepsToFailErrors(report, resume),
  ];
}

/** A rule given on `resume` takes the place of all the saved ones, so the command repeats those. */
function stepsToFailErrors({ errorBodies, failIf, steps }: Report, resume: string): NextStep[] {
  if (errorBodies.length === 0 || steps.length > 0) return [];
  const rows = errorBodies.reduce((sum, group) => sum + group.rows, 0);
  const rules = [...failIf, ...errorBodies.map(({ rule }) => rule)].map((rule) => `--fail-if ${shellWord(rule)}`);
  const text = `To count the ${counted(rows, 'ok row with an error in its reply', 'ok rows with errors in their replies')} as failed, without sending:`;
  return [{ text, command: `${resume} --max-rows 0 ${rules.join(' ')}` }];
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
    const text = `The API took ${counted(applied, 'write')} whose reply then said that it failed. Such a row goes again only`;
    steps.push({ text: `${text} once it is corrected, or if you resume with --resend-unknown.` });
  }
  if (rows.invalid > 0) steps.push({ text: `Correct the ${counted(rows.invalid, 'invalid row')}, then:`, command });
  return steps;
}

function stepsOutOfDoubt({ rows, problemRows, steps, unsettled }: Report, folder: string): NextStep[] {
  if (rows.unknown === 0) return [];
  const numbers = problemRows.listed.filter(({ outcome }) => outcome === 'unknown').map(({ row }) => row);
  const ranges = rangesOf(numbers).slice(0, MAX_RANGES);
  const more = ranges.reduce((left, [first, last]) => left - (last - first + 1), rows.unknown);
  const list = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(', ');
  const isOne = rows.unknown === 1;
  const them = isOne ? 'it' : 'them';
  const which = isOne ? `Row ${list} is` : `Rows ${list}${more > 0 ? ` and ${formatCount(more)} more` : ''} are`;
  const settle = `ratebatch settle ${folder}`;
  const verify =
    steps.length > 0
      ? 'give the step a verify-url and a verify-found in the job file, and resume'
      : 'resume with --verify-url and --verify-found';
  // The last two can do a write twice, so they are not offered as commands to paste.
  const choices = [
    {
      text: 'Check with the API, and name in place of ROWS those that went through:',
      command: `${settle} --done ROWS`,
    },
    { text: 'Name those that did not, for the next resume to send:', command: `${settle} --not-done ROWS` },
    ...(unsettled.length > 0 ? [] : [{ text: `To have ratebatch ask the API, ${verify}.` }]),
    {
      text:
        'If the API honours the Idempotency-Key header, resume with --idempotent. ' +
        'Check its name (--idempotency-header) and how long the API keeps a key (--key-lifetime).',
    },
    { text: `If doing ${them} twice would do no harm, resume with --resend-unknown.` },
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
