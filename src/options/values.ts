import { RatebatchError } from '../errors.js';
import { compileJsonPath, type JsonPath } from '../judge/json-path.js';
import type { PacingOptions } from '../pacing/pacer.js';
import { parseDurationMs } from '../text/units.js';

// Each reads one flag's text, or throws a RatebatchError that the caller puts the flag's name before.

export function positiveNumber(text: string): number {
  if (/^(\d{1,12}(\.\d+)?|\.\d+)$/.test(text) && Number(text) > 0) return Number(text);
  throw new RatebatchError(`"${text}" is not a number above 0. Write it like 10 or 0.5.`);
}

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,11}$/.test(text)) return Number(text);
  throw new RatebatchError(`"${text}" is not a whole number from 1 up.`);
}

export function positiveDurationMs(text: string): number {
  const ms = parseDurationMs(text);
  if (ms > 0) return ms;
  throw new RatebatchError(`"${text}" is no time at all. Write it like 500ms or 30s.`);
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): (text: string) => Choice {
  return (text) => {
    const choice = choices.find((one) => one === text);
    if (choice === undefined) throw new RatebatchError(`"${text}" is not one of ${choices.join(', ')}.`);
    return choice;
  };
}

/** `404`, `404,409`, `500-504` or `5xx`. */
export function statuses(text: string): number[] {
  return text.split(',').flatMap((part) => {
    const spelled = part.trim().replace(/^(\d)xx$/i, (_, digit) => `${digit}00-${digit}99`);
    const [, first, last = first] = /^([2-5]\d\d)(?:-([2-5]\d\d))?$/.exec(spelled) ?? [];
    const count = Number(last) - Number(first) + 1;
    if (count > 0) return Array.from({ length: count }, (_, at) => Number(first) + at);
    throw new RatebatchError(`"${part}" is not an HTTP status. Write it like 404, 404,409 or 500-504.`);
  });
}

export function headerName(text: string): string {
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(text.trim())) return text.trim().toLowerCase();
  throw new RatebatchError("give just a header's name, like X-Request-Id.");
}

export function pick(text: string): { name: string; path: JsonPath } {
  const [, name, path] = /^([^=$]*[^=$\s])\s*=\s*(.+)$/s.exec(text.trim()) ?? [];
  if (name === undefined || path === undefined)
    throw new RatebatchError(`"${text}" is not NAME=JSONPATH. Write it like 'new_id=$.id'.`);
  return { name, path: compileJsonPath(path) };
}

export function reserve(text: string): PacingOptions['reserve'] {
  const [, digits, percent] = /^(\d{1,12}(?:\.\d+)?)(%?)$/.exec(text) ?? [];
  const amount = Number(digits);
  if (percent === '%' && amount < 100) return { share: amount / 100 };
  if (percent === '' && Number.isInteger(amount)) return { count: amount };
  throw new RatebatchError(`"${text}" is not a count or a share under 100%. Write it like 500 or 20%.`);
}

export function hours(text: string): PacingOptions['onlyBetween'] {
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

export function shard(text: string): { index: number; count: number } {
  const [, index, count] = (/^(\d{1,6})\/(\d{1,6})$/.exec(text) ?? []).map(Number);
  if (index && count && index <= count) return { index, count };
  throw new RatebatchError(`"${text}" is not a part of a whole. Write it like 1/4, up to 4/4.`);
}

export function listenAddress(text: string): { host: string; port: number } {
  const [, host = '127.0.0.1', port] = /^(?:\[?([^\s\][]+?)\]?:)?:?(\d{1,5})$/.exec(text) ?? [];
  if (Number(port) <= 65_535) return { host, port: Number(port) };
  throw new RatebatchError(`"${text}" is not an address. Write it like 9464 or 0.0.0.0:9464.`);
}
