import { RatebatchError } from '../errors.js';
import { compact, isJson, isTooDeep, MAX_DEPTH, membersOf, textOfValue } from '../text/json-text.js';
import { CHUNK_BYTES } from './bytes.js';
import { LINES, lineError, type RawRecord, readRecords, type Syntax } from './records.js';
import { brokenRow, type Format, linesFrame, type Row, Shape } from './row.js';
import type { TextSource } from './source.js';

const MAX_SHAPES = 256;
const [QUOTE, COMMA, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [34, 44, 92, 91, 93, 123, 125];
export const NO_NAMES = new Shape([]);

const SLIPS = [
  [/^(\/\/|#|\/\*)/, 'JSON has no comments, so remove it'],
  [/,[\s\]}]*$/, 'Remove the comma after its last value'],
  [/[:,[]\s*-?(NaN|Infinity)\b/, 'JSON has no NaN or Infinity, so write null'],
  [/^\{\s*['“\w]/, 'Put names and texts in straight double quotes'],
] as const;

/** One JSON object on each line. */
export function ndjsonFormat(source: TextSource): Format {
  const rowOf = objectReader();

  function parse(text: string, _position: number, wasWhole: boolean): Row | undefined {
    const json = text.trim();
    if (wasWhole) return rowOf(json);
    if (json === '') return undefined;
    if (isTooDeep(json)) return tooDeep();
    if (json.startsWith('{') && isJson(json)) return rowOf(json);
    const fix = fixFor(json) ?? 'Write one whole object on each line';
    return brokenRow(NO_NAMES, 'bad-json', `the line is not a valid JSON object. ${fix}.`);
  }

  return {
    kind: 'json',
    extension: 'ndjson',
    delimiter: '',
    shape: undefined,
    frame: linesFrame([], '\n', source.marked),
    records: () => readRecords(source, LINES, source.start),
    parse,
    write: writeObject,
    warnings: () => [],
  };
}

/** One array of objects. Its elements are read where they lie, as text, so that every digit and key stays. */
export function jsonArrayFormat(source: TextSource, name: string, opening: number): Format {
  const rowOf = objectReader();
  const tailStart = Math.max(opening, source.size - CHUNK_BYTES);
  const tail = source.read(tailStart, CHUNK_BYTES).toString('latin1').trimEnd();
  if (!tail.endsWith(']')) {
    throw new RatebatchError(`${name} begins a JSON array but does not end with "]". It may be cut off: get it again.`);
  }

  function* records(): Generator<RawRecord> {
    for (const record of readRecords(source, ELEMENTS, opening + 1, tailStart + tail.length - 1)) {
      const indent = record.text?.search(/[^ \t\r\n]/) ?? 0;
      if (indent < 0) continue;
      yield { position: record.position + indent, length: record.length - indent, text: record.text?.slice(indent) };
    }
  }

  function parse(text: string, position: number, wasWhole: boolean): Row {
    if (!wasWhole) {
      if (isTooDeep(text)) return tooDeep();
      // Where the elements are is then in doubt, so the rows cannot be counted.
      if (!isJson(text)) {
        const fix = fixFor(text) ?? 'Check its commas, quotes and brackets';
        throw lineError(source, position, `begins an element that is not valid JSON. ${fix}.`);
      }
      if (!text.startsWith('{')) {
        return brokenRow(NO_NAMES, 'bad-json', 'the element is not an object. Write each as {"name": value}.');
      }
    }
    // Or the file's indentation would be sent inside nested values.
    return rowOf(compact(text));
  }

  return {
    kind: 'json',
    extension: 'json',
    delimiter: '',
    shape: undefined,
    frame: { head: source.marked ? '\ufeff[\n' : '[\n', separator: ',\n', tail: '\n]\n' },
    records,
    parse,
    write: writeObject,
    warnings: () => [],
  };
}

const ELEMENTS: Syntax = {
  recordEnd(bytes, from) {
    let depth = 0;
    let isInString = false;
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) isInString = !isInString;
      else if (isInString) at += byte === BACKSLASH ? 1 : 0;
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) depth--;
      else if (byte === COMMA && depth <= 0) return at;
    }
    return isInString || depth > 0 ? -1 : bytes.length;
  },
  unclosed:
    'is followed by JSON that leaves a quote or bracket open, or takes over 16 MiB for one element. Mend or remove it.',
};

/** Makes rows of valid JSON objects. Those with the same names share a shape. */
function objectReader(): (json: string) => Row {
  const shapes = new Map<string, Shape>();
  let last = NO_NAMES;

  function shapeOf(names: string[]): Shape {
    if (names.length === last.names.length && names.every((name, index) => name === last.names[index])) return last;
    if (shapes.size === MAX_SHAPES) shapes.clear();
    const key = JSON.stringify(names);
    // Parsed again, so that the names do not keep the whole line that they were cut from alive.
    last = shapes.get(key) ?? new Shape(JSON.parse(key));
    shapes.set(key, last);
    return last;
  }

  return (json) => {
    const { names, values } = membersOf(json);
    return { shape: shapeOf(names), cells: values.map(textOfValue), json: values, fault: undefined };
  };
}

function writeObject({ shape, json }: Row): string {
  return `{${shape.names.map((name, at) => `${JSON.stringify(name)}:${json?.[at]}`).join(',')}}`;
}

function fixFor(json: string): string | undefined {
  return SLIPS.find(([slip]) => slip.test(json))?.[1];
}

function tooDeep(): Row {
  return brokenRow(NO_NAMES, 'too-deep', `it is nested over ${MAX_DEPTH} deep. Flatten it.`);
}
