import { RatebatchError } from '../errors.js';

export interface Rate {
  readonly count: number;
  readonly windowMs: number;
}

const UNIT_MS = new Map([
  ['ms', 1],
  ['s', 1000],
  ['m', 60_000],
  ['min', 60_000],
  ['h', 3_600_000],
  ['d', 86_400_000],
]);
const MULTIPLE = new Map([
  ['', 1],
  ['k', 1e3],
  ['K', 1e3],
  ['M', 1e6],
]);
const UNIT_BYTES = new Map([
  ['', 1],
  ['b', 1],
  ['kb', 1e3],
  ['mb', 1e6],
  ['gb', 1e9],
  ['kib', 2 ** 10],
  ['mib', 2 ** 20],
  ['gib', 2 ** 30],
]);

/** A plain decimal times its unit, or NaN. */
function scaled(text: string, units: ReadonlyMap<string, number>): number {
  const [, digits, unit = ''] = /^(\d{1,15}(?:\.\d{1,9})?|\.\d{1,9})([a-zA-Z]*)$/.exec(text) ?? [];
  // Rounded, so that 1.1k is 1100 and not a hair over it.
  return Number((Number(digits) * (units.get(unit) ?? Number.NaN)).toPrecision(15));
}

export function parseDurationMs(text: string): number {
  const ms = scaled(text, UNIT_MS);
  if (Number.isNaN(ms)) throw new RatebatchError(`"${text}" is not a duration. Write it like 500ms, 30s, 5m or 2h.`);
  return ms;
}

export function parseRate(text: string): Rate {
  const [countText = '', windowText = '', ...rest] = text.split('/');
  const count = scaled(countText, MULTIPLE);
  const windowMs = UNIT_MS.get(windowText) ?? scaled(windowText, UNIT_MS);
  if (rest.length === 0 && count > 0 && windowMs > 0) return { count, windowMs };
  throw new RatebatchError(`"${text}" is not a rate. Write it like 10/s, 100/10s, 5000/h or 200k/min.`);
}

export function parseBytes(text: string): number {
  const bytes = scaled(text.toLowerCase().replace(' ', ''), UNIT_BYTES);
  if (Number.isNaN(bytes)) throw new RatebatchError(`"${text}" is not a size. Write it like 0, 4096, 64kB or 10MB.`);
  return Math.floor(bytes);
}

/** For people: the two largest units at most. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`;
  const pair = (total: number, per: number, large: string, small: string): string =>
    `${Math.floor(total / per)}${large}${total % per ? ` ${total % per}${small}` : ''}`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(seconds, 60, 'm', 's');
  if (seconds < 172_800) return pair(Math.round(seconds / 60), 60, 'h', 'm');
  return pair(Math.round(seconds / 3600), 24, 'd', 'h');
}

/** Digits in threes, without loading `Intl`. */
export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** `1 row`, `2,000 rows`. */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : plural}`;
}
