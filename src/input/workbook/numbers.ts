import { format, getFormatInfo } from 'numfmt';
import { type Archive, MIB } from './archive.js';

const MAX_STYLES_BYTES = 32 * MIB;
const MAX_CODE_LENGTH = 255;
/** All that a spreadsheet shows of a number. */
const SHOWN_DIGITS = 15;
const DAY_MS = 86_400_000;
const EPOCH_1900_MS = Date.UTC(1899, 11, 30);
const EPOCH_1904_MS = Date.UTC(1904, 0, 1);
const YEAR_10000_MS = Date.UTC(10_000, 0, 1);
/** Excel counts 29 February 1900, a day that never was, so the days before it are one off. */
const FALSE_LEAP_DAY = 60;

/** What a number format means for a cell's text. Its decimals, separators and currency signs mean nothing. */
export type NumberStyle =
  | { readonly kind: 'number' }
  | { readonly kind: 'padded'; readonly code: string }
  | { readonly kind: 'date' | 'datetime' | 'time' | 'duration'; readonly showsMs: boolean };

export const PLAIN: NumberStyle = { kind: 'number' };

/** The formats of dates and times that have a number and no code (ECMA-376 part 1, 18.8.30), each by one of its kind. */
const BUILT_IN_CODES: readonly (readonly [code: string, ids: readonly number[]])[] = [
  ['yyyy-mm-dd', [14, 15, 16, 17, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58, 71, 72, 73, 74, 81]],
  ['h:mm:ss', [18, 19, 20, 21, 32, 33, 34, 35, 45, 55, 56, 75, 76, 78]],
  ['h:mm:ss.0', [47, 80]],
  ['yyyy-mm-dd h:mm', [22, 77]],
  ['[h]:mm:ss', [46, 79]],
];

/** The number style for each value of a cell's `s` attribute. */
export async function readStyles(archive: Archive, part: string | undefined): Promise<(index: number) => NumberStyle> {
  const codes = new Map(BUILT_IN_CODES.flatMap(([code, ids]) => ids.map((id) => [id, code])));
  const formatIds: number[] = [];
  let list = '';
  if (part !== undefined) {
    await archive.read(part, MAX_STYLES_BYTES, {
      open(element, { numFmtId, formatCode }) {
        if (/^(numFmts|cellStyleXfs|cellXfs|dxfs)$/.test(element)) list = element;
        if (element === 'numFmt' && list === 'numFmts') codes.set(Number(numFmtId), formatCode ?? '');
        if (element === 'xf' && list === 'cellXfs') formatIds.push(Number(numFmtId));
      },
    });
  }
  const styles: NumberStyle[] = [];
  return (index) => {
    const id = formatIds[index];
    if (id === undefined) return PLAIN;
    styles[index] ??= styleOf(codes.get(id) ?? 'General');
    return styles[index];
  };
}

function styleOf(code: string): NumberStyle {
  if (code.length > MAX_CODE_LENGTH) return PLAIN;
  const { type } = getFormatInfo(code);
  if (type === 'date' || type === 'datetime' || type === 'time') {
    return { kind: /\[(h+|m+|s+)\]/i.test(code) ? 'duration' : type, showsMs: /s\]?\.0/i.test(code) };
  }
  // Postal codes, and such masks as 000-00-0000, whatever their colour, condition and alignment.
  const digits = code.split(';')[0]?.replace(/\[[^\]]*\]|_.|[\\"]/g, '') ?? '';
  return /^#*0[0# -]*[0#]$/.test(digits) ? { kind: 'padded', code } : PLAIN;
}

/** The text for a stored number. Undefined if it is no number, or no day of the calendar. */
export function numberText(stored: string, style: NumberStyle, date1904: boolean): string | undefined {
  const value = Number(stored);
  if (!Number.isFinite(value)) return undefined;
  if (style.kind === 'number') return decimalText(stored, value);
  if (style.kind === 'padded') {
    const text = decimalText(stored, value);
    if (!/^\d+$/.test(text)) return text;
    if (/^0+$/.test(style.code)) return text.padStart(style.code.length, '0');
    return text.length > SHOWN_DIGITS ? text : format(style.code, value, { nbsp: false }).trim();
  }
  // A stored 11:29:59.9999997 is 11:30.
  const stepMs = style.showsMs ? 1 : 1000;
  const ms = Math.round((value * DAY_MS) / stepMs) * stepMs;
  const isLength = style.kind === 'duration' || (style.kind === 'time' && value < FALSE_LEAP_DAY);
  if (isLength || (style.kind === 'datetime' && value > 0 && value < 1 && !date1904))
    return clockText(ms, style.showsMs);
  const day = Math.floor(ms / DAY_MS);
  if (!date1904 && (day === 0 || day === FALSE_LEAP_DAY)) return undefined;
  const epochMs = date1904 ? EPOCH_1904_MS : EPOCH_1900_MS + (day > 0 && day < FALSE_LEAP_DAY ? DAY_MS : 0);
  return dateText(epochMs + ms, style.kind !== 'date', style.showsMs);
}

/** The text for a date that is stored as ISO 8601, as the strict format has it. */
export function isoDateText(stored: string, style: NumberStyle): string {
  const ms = Date.parse(`${stored.replace(/Z$/, '')}Z`);
  const showsMs = 'showsMs' in style && style.showsMs;
  const rounded = showsMs ? ms : Math.round(ms / 1000) * 1000;
  return dateText(rounded, style.kind === 'datetime', showsMs) ?? stored.replace(/^T/, '');
}

/** Whole numbers in full, and others to the digits that a spreadsheet shows. Never with an exponent. */
function decimalText(stored: string, value: number): string {
  const whole = /^(0|-?[1-9]\d*)(?:\.0*)?$/.exec(stored)?.[1];
  if (whole !== undefined) return whole;
  const shortest = String(Number.isInteger(value) ? value : Number(value.toPrecision(SHOWN_DIGITS)));
  const [, sign, first, rest = '', power] = /^(-?)(\d)(?:\.(\d+))?e([+-]\d+)$/.exec(shortest) ?? [];
  if (power === undefined) return shortest;
  const exponent = Number(power);
  return exponent < 0
    ? `${sign}0.${'0'.repeat(-exponent - 1)}${first}${rest}`
    : `${sign}${first}${rest.padEnd(exponent, '0')}`;
}

/** A time of day is kept even where the format hides it. */
function dateText(ms: number, showsTime: boolean, showsMs: boolean): string | undefined {
  if (!(Math.abs(ms) < YEAR_10000_MS)) return undefined;
  const iso = new Date(ms).toISOString();
  if (iso.startsWith('-')) return undefined;
  if (!showsTime && ms % DAY_MS === 0) return iso.slice(0, 10);
  return iso.slice(0, showsMs ? 23 : 19);
}

/** Hours go on past 24. */
function clockText(ms: number, showsMs: boolean): string {
  const hours = String(Math.floor(Math.abs(ms) / 3_600_000)).padStart(2, '0');
  const rest = new Date(Math.abs(ms) % 3_600_000).toISOString().slice(13, showsMs ? 23 : 19);
  return `${ms < 0 ? '-' : ''}${hours}${rest}`;
}
