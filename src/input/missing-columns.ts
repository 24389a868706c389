import { columnKey } from './row.js';

const MAX_LISTED = 30;

/** Names the columns that are not there beside those that are. */
export function missingColumns(missing: readonly string[], present: readonly string[]): string {
  const names = present.map((name) => name.trim()).filter(Boolean);
  const wanted = missing.map((name) => {
    const near = names.find((other) => isNearMiss(other, name));
    return near === undefined ? quoted(name) : `${quoted(name)} (did you mean ${quoted(near)}?)`;
  });
  // Where a file has no header, these are a row's values, which may be credentials.
  const listed = names
    .slice(0, MAX_LISTED)
    .map((name) => (/:\/\/|^\S*\d\S{11}|\S{32}|^(bearer|basic) /i.test(name) ? '...' : quoted(name)));
  if (names.length > MAX_LISTED) listed.push(`and ${names.length - MAX_LISTED} more`);
  const hint = missing.includes('url') ? ' Name the column of URLs "url", or build them with --url.' : '';
  return `The input has no column ${wanted.join(', ')}. It has: ${listed.join(', ') || 'none'}.${hint}`;
}

/** Whether two names differ only in punctuation, or by one slip of the fingers. */
export function isNearMiss(first: string, second: string): boolean {
  if (Math.abs(first.length - second.length) > 20) return false;
  const [a = '', b = ''] = [first, second].map((name) => columnKey(name).replace(/[\s_.-]/g, ''));
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const agree = (skipA: number, skipB: number): boolean => a.slice(at + skipA) === b.slice(at + skipB);
  if (Math.min(a.length, b.length) < 3) return a === b;
  return agree(1, 1) || agree(1, 0) || agree(0, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && agree(2, 2));
}

/** A user's text made safe and short enough for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}...` : text).replace(/[\x7f-\x9f]/g, '?');
}
