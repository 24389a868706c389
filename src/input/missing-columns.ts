import { nearest } from '../text/spelling.js';

const MAX_LISTED = 30;
const SLIPPED_SHARE = 1 / 3;

/** Names the columns that are not there beside those that are. */
export function missingColumns(missing: readonly string[], present: readonly string[]): string {
  const names = present.map((name) => name.trim()).filter(Boolean);
  const wanted = missing.map((name) => {
    const near = nearest(name, names, SLIPPED_SHARE);
    return near === undefined ? quoted(name) : `${quoted(name)} (did you mean ${quoted(near)}?)`;
  });
  // Where a file has no header, these are a row's values, which may be credentials.
  const listed = names
    .slice(0, MAX_LISTED)
    .map((name) => (/:\/\/|^\S*\d\S{11}|\S{32}|^(bearer|basic) /i.test(name) ? '...' : quoted(name)));
  if (names.length > MAX_LISTED) listed.push(`and ${names.length - MAX_LISTED} more`);
  if (present.length === 0) return `There are no columns to fill ${wanted.join(', ')} from. Name a file of rows.`;
  const hint = missing.includes('url') ? ' Name the column of URLs "url", or build them with --url.' : '';
  return `The input has no column ${wanted.join(', ')}. It has: ${listed.join(', ') || 'none'}.${hint}`;
}

/** Whether two names differ only in punctuation, or by a slip of the fingers. */
export function isNearMiss(first: string, second: string): boolean {
  return Math.abs(first.length - second.length) <= 5 && nearest(first, [second], SLIPPED_SHARE) !== undefined;
}

/** A user's text made safe and short enough for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}...` : text).replace(/[\x7f-\x9f]/g, '?');
}
