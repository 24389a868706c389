import { blaming, RatebatchError } from '../errors.js';
import { compileJsonPath, compilePick, type JsonPath } from '../reply/json-path.js';
import { compileRule } from '../reply/rule.js';
import { compileNext } from '../scripts/next-page.js';
import { parseBytes, parseDurationMs, parseRate, type Rate } from '../text/units.js';
import type { FlagsOf } from './flags.js';
import { dashed, isSwitch, type Kind, type Option, type OptionTable } from './table.js';

const LONGEST_WINDOW_MS = 366 * 86_400_000;

const asText = (text: string): string => text;

/** Each reads one value's text, or throws a RatebatchError that the caller puts the option's name before. */
const READERS = {
  text: asText,
  name: filled,
  template: asText,
  condition: asText,
  url: asText,
  command: asText,
  file: filled,
  folder: filled,
  json: asText,
  body: asText,
  header: asText,
  'header-name': headerName,
  'name=value': asText,
  rows: asText,
  id: filled,
  n: wholeNumber,
  number: decimalNumber,
  duration: parseDurationMs,
  size: parseBytes,
  rate: parseRate,
  'n/window': wholeRate,
  share,
  statuses,
  jsonpath: compileJsonPath,
  rule: compileRule,
  'rule|empty': (text: string) => (text.trim() === 'empty' ? ('empty' as const) : compileRule(text)),
  source: compileNext,
  'name=jsonpath': compilePick,
  'name=path[*price]': sum,
  'name=amount': cap,
  'item=result': pathPair,
  'n|p%': reserve,
  hours,
  'i/n': shard,
  '[host:]port': listenAddress,
} satisfies Record<Kind, (text: string) => unknown>;

/** These join the names of the values that have them: `timeout` is read into `timeoutMs`. */
const UNITS = { duration: 'Ms', size: 'Bytes' } as const;

type Read<Takes> = Takes extends Kind
  ? ReturnType<(typeof READERS)[Takes]>
  : Takes extends readonly (infer Choice)[]
    ? Choice
    : never;
type ValueOf<Spec> = Spec extends { takes: infer Takes }
  ? Spec extends { repeats: true }
    ? readonly Read<Takes>[]
    : Read<Takes> | (Spec extends { fallback: string } ? never : undefined)
  : boolean;
type NameOf<Name, Spec> = Spec extends { listOf: object } | { mapOf: object }
  ? never
  : Spec extends { takes: infer Takes extends keyof typeof UNITS }
    ? `${Name & string}${(typeof UNITS)[Takes]}`
    : Name;

/** The options of a table, read, with their defaults. The tables within it are left to the caller. */
export type ValuesOf<T> = { readonly [Name in keyof T as NameOf<Name, T[Name]>]: ValueOf<T[Name]> };

export function readValues<T extends OptionTable>(table: T, flags: FlagsOf<T>): ValuesOf<T> {
  const values: Record<string, unknown> = {};
  for (const [name, option] of Object.entries(table)) {
    const given: unknown = flags[name] ?? option.fallback;
    if (isSwitch(option)) values[name] = given === true;
    if (!option.takes) continue;
    const read = (text: unknown): unknown => blamingOption(name, () => readValue(option, String(text)));
    const all = [given ?? []].flat().map(read);
    const unit = option.takes === 'duration' || option.takes === 'size' ? UNITS[option.takes] : '';
    values[name + unit] = option.repeats ? all : all[0];
  }
  return values as ValuesOf<T>;
}

export function readValue({ takes = 'text', zero, most }: Option, text: string): unknown {
  if (typeof takes !== 'string') {
    if (takes.includes(text)) return text;
    throw new RatebatchError(`"${text}" will not do. It has to be one of ${takes.join(', ')}.`);
  }
  const value = READERS[takes](text);
  if (value === 0 && !zero) throw new RatebatchError(`"${text}" is too little: it has to be above 0.`);
  if (most && Number(value) > Number(READERS[takes](most))) throw new RatebatchError(`the most is ${most}.`);
  return value;
}

/** Puts the flag before the message of whatever `read` refuses. */
export function blamingOption<T>(option: string, read: () => T): T {
  return blaming({ code: 'bad-option', option, prefix: `--${dashed(option)}: ` }, read);
}

export function filled(text: string): string {
  if (text !== '') return text;
  throw new RatebatchError('has no value. Give one, or leave it out.');
}

function decimalNumber(text: string): number {
  if (/^(\d{1,12}(\.\d+)?|\.\d+)$/.test(text)) return Number(text);
  throw new RatebatchError(`"${text}" is not a number above 0. Write it like 10 or 0.5.`);
}

function wholeNumber(text: string): number {
  if (/^(0|[1-9]\d{0,11})$/.test(text)) return Number(text);
  throw new RatebatchError(`"${text}" is not a whole number above 0.`);
}

function wholeRate(text: string): Rate {
  const rate = parseRate(text);
  if (!Number.isSafeInteger(rate.count)) {
    throw new RatebatchError(`"${text}" is not a whole number of requests. Use a longer window, like 1/2s for 0.5/s.`);
  }
  if (rate.windowMs > LONGEST_WINDOW_MS)
    throw new RatebatchError(`"${text}" has a window of over a year. Use a shorter one.`);
  return rate;
}

function share(text: string): number {
  const [, digits, percent] = /^(\d+\.?\d*|\.\d+)(%?)$/.exec(text) ?? [];
  const share = Number(digits) / (percent ? 100 : 1);
  if (share <= 1) return share;
  throw new RatebatchError(`"${text}" is not a share from 0 to 1. Write it like 0.05 or 5%.`);
}

/** `404`, `404,409`, `500-504` or `5xx`. */
function statuses(text: string): number[] {
  return text.split(',').flatMap((part) => {
    const spelled = part.trim().replace(/^(\d)xx$/i, (_, digit) => `${digit}00-${digit}99`);
    const [, first, last = first] = /^([2-5]\d\d)(?:-([2-5]\d\d))?$/.exec(spelled) ?? [];
    const count = Number(last) - Number(first) + 1;
    if (count > 0) return Array.from({ length: count }, (_, at) => Number(first) + at);
    throw new RatebatchError(`"${part}" is not an HTTP status. Write it like 404, 404,409 or 500-504.`);
  });
}

function headerName(text: string): string {
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(text.trim())) return text.trim().toLowerCase();
  throw new RatebatchError("give just a header's name, like X-Request-Id.");
}

/** The price is decimal text, so that totals stay exact. */
function sum(text: string): { name: string; path: JsonPath; price: string } {
  // The star of a wildcard follows a dot or a bracket, and no number comes after it.
  const [, rest = text, price = '1'] = /^(.*[^.\s])\s*\*\s*(-?[\d.]+(?:e-?\d+)?)\s*$/is.exec(text) ?? [];
  if (!/^-?(\d+(\.\d+)?|\.\d+)$/.test(price)) {
    throw new RatebatchError(`"${price}" is not a price. Write it like 0.00001.`);
  }
  return { ...compilePick(rest), price };
}

/** The amount is decimal text too: `2.5M` is `2500000`. */
function cap(text: string): { name: string; amount: string } {
  const [, name, whole, fraction = '', unit] = /^\s*([^=]*[^=\s])\s*=\s*(\d+)(?:\.(\d+))?([kKM]?)\s*$/.exec(text) ?? [];
  if (name === undefined)
    throw new RatebatchError(`"${text}" is not NAME=AMOUNT. Write it like tokens=2M or usd=25.50.`);
  const shift = unit === 'M' ? 6 : unit ? 3 : 0;
  const rest = fraction.slice(shift);
  return { name, amount: `${BigInt(whole + fraction.slice(0, shift).padEnd(shift, '0'))}${rest && `.${rest}`}` };
}

function pathPair(text: string): { item: JsonPath; result: JsonPath } {
  const [, item, result] = /^((?:\[.*?\]|[^=[])+)=([^=].*)$/s.exec(text) ?? [];
  if (item && result) return { item: compileJsonPath(item.trim()), result: compileJsonPath(result.trim()) };
  throw new RatebatchError(`"${text}" is not ITEM_PATH=RESULT_PATH. Write it like '$.sku=$.sku'.`);
}

function reserve(text: string): { share: number } | { count: number } {
  const [, digits, percent] = /^(\d{1,12}(?:\.\d+)?)(%?)$/.exec(text) ?? [];
  const amount = Number(digits);
  if (percent === '%' && amount < 100) return { share: amount / 100 };
  if (percent === '' && Number.isInteger(amount)) return { count: amount };
  throw new RatebatchError(`"${text}" is not a count or a share under 100%. Write it like 500 or 20%.`);
}

function hours(text: string): { fromMinute: number; toMinute: number } {
  const [fromMinute, toMinute, ...more] = text.split(/\s*[-–]\s*/).map((time) => {
    const [, hour, minute] = /^(\d\d?):([0-5]\d)$/.exec(time) ?? [];
    const minutes = Number(hour) * 60 + Number(minute);
    return minutes <= 1440 ? minutes % 1440 : undefined;
  });
  if (fromMinute !== undefined && toMinute !== undefined && fromMinute !== toMinute && more.length === 0) {
    return { fromMinute, toMinute };
  }
  throw new RatebatchError(`"${text}" is not a span of hours. Write it like 22:00-06:00.`);
}

function shard(text: string): { index: number; count: number } {
  const [, index, count] = (/^(\d{1,6})\/(\d{1,6})$/.exec(text) ?? []).map(Number);
  if (index && count && index <= count) return { index, count };
  throw new RatebatchError(`"${text}" is not a part of a whole. Write it like 1/4, up to 4/4.`);
}

function listenAddress(text: string): { host: string; port: number } {
  const [, host = '127.0.0.1', port] = /^(?:\[?([^\s\][]+?)\]?:)?:?(\d{1,5})$/.exec(text) ?? [];
  if (Number(port) <= 65_535) return { host, port: Number(port) };
  throw new RatebatchError(`"${text}" is not an address. Write it like 9464 or 0.0.0.0:9464.`);
}
