import { platform } from 'node:os';
import { OUTCOMES, type Warning } from '../journal/records.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount } from '../text/units.js';
import type { Report, RowProblem } from './report.js';

const MAX_REASONS = 5;

/** Never rounds some to none, or most to all. */
export function formatShare(share: number): string {
  if (share > 0 && share < 0.001) return '<0.1%';
  if (share < 0.1) return `${Number((share * 100).toFixed(1))}%`;
  return `${share < 1 ? Math.min(99, Math.round(share * 100)) : 100}%`;
}

/** Decimals only where they matter. */
export function formatAmount(amount: number): string {
  return amount >= 100 ? formatCount(amount) : String(Number(amount.toPrecision(amount >= 1 ? 3 : 2)));
}

/** From ISO 8601. */
export function formatDate(date: string): string {
  return `${date.replace('T', ' ').slice(0, -5)} UTC`;
}

/** The message, led by the status unless it names that itself. */
export function describeProblem({ status, code, message }: Omit<RowProblem, 'outcome'>): string {
  const words = message || code;
  return status === null || words.includes(String(status)) ? words : `HTTP ${status}: ${words}`;
}

/** Did it all go through? */
export function verdictOf({ rows, state, warnings, acceptedRows }: Report): string {
  const lead = {
    finished: '',
    stopped: 'Stopped early. ',
    killed: 'Killed before it finished. ',
    live: 'Still running. ',
  };
  if (rows.total === 0) return `${lead[state]}There are no rows.`;
  const others = warnings.filter(({ code }) => code !== 'accepted').length;
  const warned = others > 0 ? `, with ${counted(others, 'warning')}` : '';
  const all = rows.total === 1 ? 'The 1 row is' : `All ${formatCount(rows.total)} rows are`;
  if (acceptedRows === rows.total) return `${lead[state]}${all} accepted, and may not be done yet${warned}.`;
  const accepted = acceptedRows > 0 ? ` (${formatCount(acceptedRows)} only accepted)` : '';
  if (rows.ok === rows.total) return `${lead[state]}${all} ok${accepted}${warned}.`;
  const rest = OUTCOMES.filter((outcome) => outcome !== 'ok' && rows[outcome] > 0)
    .map((outcome) => `${formatCount(rows[outcome])} ${outcome}`)
    .join(', ');
  return `${lead[state]}${formatCount(rows.ok)} of ${counted(rows.total, 'row')} ok${accepted}${warned}; ${rest}.`;
}

export function describeWarning({ message, rows, exampleRows }: Omit<Warning, 'code'>): string {
  const which =
    rows === 1
      ? `row ${exampleRows[0]}`
      : `${counted(rows, 'row')}: ${exampleRows.join(', ')}${rows > exampleRows.length ? ', ...' : ''}`;
  return `${plainText(message, 600).replace(/\.$/, '')}${exampleRows.length > 0 ? ` (${which})` : ''}.`;
}

/** A total in full, with no exponent. */
export function formatSum(sum: number): string {
  return sum.toLocaleString('en-US', { maximumFractionDigits: 20 });
}

/** What else the user should know of the rows. */
export function remarksOn({ leftOutRows, maskedRows, settled, unsettled }: Report): string[] {
  const ways = [
    settled.byVerify > 0 && `${formatCount(settled.byVerify)} by verifying`,
    settled.byUser > 0 && `${formatCount(settled.byUser)} by you`,
  ];
  return [
    leftOutRows > 0 && `--where left out ${counted(leftOutRows, 'row')}.`,
    maskedRows > 0 &&
      `A credential was masked as *** in the ${maskedRows === 1 ? 'reply of 1 row' : `replies of ${formatCount(maskedRows)} rows`}.`,
    settled.total > 0 &&
      `${counted(settled.total, 'row in doubt was', 'rows in doubt were')} settled: ${ways.filter(Boolean).join(', ')}.`,
    ...unsettled.slice(0, MAX_REASONS).map((reason) => `Still unknown after verifying: ${describeWarning(reason)}`),
  ].filter((line) => line !== false);
}

export function shellWord(word: string): string {
  if (platform() === 'win32') return /^[\w./:\\-]+$/.test(word) ? word : `"${word}"`;
  return /^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
