import { OUTCOMES } from '../journal/records.js';
import { counted, formatCount } from '../text/units.js';
import type { Problem, Report } from './report.js';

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
export function describeProblem({ status, code, message }: Omit<Problem, 'outcome'>): string {
  const words = message || code;
  return status === null || words.includes(String(status)) ? words : `HTTP ${status}: ${words}`;
}

/** Did it all go through? */
export function verdictOf({ rows, state }: Report): string {
  const lead = {
    finished: '',
    stopped: 'Stopped early. ',
    killed: 'Killed before it finished. ',
    live: 'Still running. ',
  };
  if (rows.total === 0) return `${lead[state]}There are no rows.`;
  if (rows.ok === rows.total) {
    return `${lead[state]}${rows.total === 1 ? 'The 1 row is' : `All ${formatCount(rows.total)} rows are`} ok.`;
  }
  const rest = OUTCOMES.filter((outcome) => outcome !== 'ok' && rows[outcome] > 0)
    .map((outcome) => `${formatCount(rows[outcome])} ${outcome}`)
    .join(', ');
  return `${lead[state]}${formatCount(rows.ok)} of ${counted(rows.total, 'row')} ok; ${rest}.`;
}
