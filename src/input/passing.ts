import { once } from 'node:events';
import { addAbortSignal, Readable } from 'node:stream';
import { messageOf, RatebatchError } from '../errors.js';
import type { Spool } from './bytes.js';

/** Takes in a source that can be read only once: bytes as they are, and objects as lines of JSON. */
export async function copyInto(
  spool: Spool,
  items: Iterable<unknown> | AsyncIterable<unknown>,
  signal: AbortSignal | undefined,
): Promise<void> {
  const isStream = items instanceof Readable;
  if (isStream && signal) addAbortSignal(signal, items);
  const copy = async (): Promise<void> => {
    let row = 0;
    for await (const item of items) {
      signal?.throwIfAborted();
      if (item instanceof Uint8Array) spool.writeBytes(item);
      else spool.writeText(isStream && typeof item === 'string' ? item : `${rowAsJson(item, ++row)}\n`);
    }
    spool.flush();
  };
  if (!signal) return copy();
  // A source that is waiting for its next item cannot be interrupted, only left behind.
  const done = new AbortController();
  try {
    signal.throwIfAborted();
    await Promise.race([copy(), once(signal, 'abort', { signal: done.signal })]);
    signal.throwIfAborted();
  } finally {
    done.abort();
  }
}

function rowAsJson(item: unknown, row: number): string {
  try {
    const json = jsonOf(item);
    if (json?.startsWith('{')) return json;
    throw new TypeError('it is not an object of columns');
  } catch (error) {
    const reason = error instanceof RangeError ? 'it holds itself' : messageOf(error);
    throw new RatebatchError(`Row ${row} of the input cannot be written as JSON: ${reason}.`, { option: 'input' });
  }
}

/** Like `JSON.stringify`, but a bigint keeps its digits, and a value that would turn into `null` or `{}` is refused. */
function jsonOf(value: unknown): string | undefined {
  if (typeof value === 'bigint') return String(value);
  if ((typeof value === 'number' || value instanceof Date) && !Number.isFinite(Number(value))) {
    throw new TypeError(`it holds ${value}`);
  }
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, (element) => jsonOf(element) ?? 'null').join(',')}]`;
  if (Symbol.iterator in value || value instanceof Promise) throw new TypeError(`it holds a ${value.constructor.name}`);
  const members = Object.entries(value).flatMap(([name, member]) => {
    const json = jsonOf(member);
    return json === undefined ? [] : [`${JSON.stringify(name)}:${json}`];
  });
  return `{${members.join(',')}}`;
}
