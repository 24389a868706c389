import { createRequire } from 'node:module';
import { RatebatchError } from '../../errors.js';
import { holding, RowFault } from '../row-fault.js';

/** Ours on the left, luxon's on the right. */
const TOKENS: Readonly<Record<string, string>> = {
  YYYY: 'yyyy',
  YY: 'yy',
  MMMM: 'MMMM',
  MMM: 'MMM',
  MM: 'MM',
  M: 'M',
  DD: 'dd',
  D: 'd',
  HH: 'HH',
  H: 'H',
  hh: 'hh',
  h: 'h',
  mm: 'mm',
  ss: 'ss',
  SSS: 'SSS',
  A: 'a',
  Z: 'ZZ',
};
const TOKEN = new RegExp(`(${Object.keys(TOKENS).join('|')})`);
const AS_A_WORKBOOK_GIVES_IT = /^\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?)?$/;

/** Reads dates that are typed like `pattern`, and gives them as ISO 8601. */
export function dateReader(pattern: string, isWorkbook: () => boolean): (text: string, label: string) => string {
  const format = luxonFormat(pattern);
  // Templates are read with no waiting, and few jobs need this library.
  const { DateTime }: typeof import('luxon') = createRequire(import.meta.url)('luxon');
  const options = { zone: 'utc', setZone: true, locale: 'en-US' };
  const parser = DateTime.buildFormatParser(format, options);
  const [hasTime, hasOffset] = [/h/i.test(format), format.includes('Z')];

  return (cell, label) => {
    const text = cell.trim().replace(/\s+/g, ' ');
    const date = DateTime.fromFormatParser(hasOffset ? text.replace(/Z$/, '+00:00') : text, parser, options);
    const iso = hasTime ? date.toISO({ suppressMilliseconds: true, includeOffset: hasOffset }) : date.toISODate();
    if (iso !== null) return iso;
    // A workbook keeps the day itself, however its owner sees it written.
    if (AS_A_WORKBOOK_GIVES_IT.test(text) && isWorkbook())
      return hasTime && !text.includes('T') ? `${text}T00:00:00` : text;
    throw new RowFault(
      'bad-value',
      `${holding(label, text)} is not a date like ${pattern}. Correct it, or the pattern.`,
    );
  };
}

function luxonFormat(pattern: string): string {
  // Spreadsheets write dd/mm/yyyy. Only after an hour does `mm` mean minutes.
  const [date = '', time = ''] = pattern.trim().split(/(h.*)/i);
  const pieces = (date.toUpperCase() + time.replace(/[dy]|a$/g, (letter) => letter.toUpperCase())).split(TOKEN);
  const tokens = pieces.filter((_, at) => at % 2 === 1);
  const count = (letter: string): number => tokens.filter((token) => token.startsWith(letter)).length;
  const hasOtherLetters = pieces.some((piece, at) => at % 2 === 0 && /[A-SU-Za-z']/.test(piece));
  if (hasOtherLetters || ['Y', 'M', 'D'].some((letter) => count(letter) !== 1)) {
    const known = Object.keys(TOKENS).join(', ');
    throw new RatebatchError(
      `needs a pattern with one day, month and year, like DD/MM/YYYY HH:mm. It may hold ${known}.`,
    );
  }
  const format = pieces.map((piece, at) => {
    if (at % 2 === 0) return piece && `'${piece.replace(/\s+/g, ' ')}'`;
    const token = TOKENS[piece] ?? piece;
    // Spreadsheets drop leading zeros, which is safe to allow where signs set the numbers apart.
    const standsAlone = (at === 1 || pieces[at - 1] !== '') && (at === pieces.length - 2 || pieces[at + 1] !== '');
    return standsAlone && /^(?:MM|dd|HH|hh)$/.test(token) ? token.charAt(0) : token;
  });
  return format.join('');
}
