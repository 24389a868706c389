import { isJson, isTooDeep, MAX_DEPTH, membersOf, textOfValue } from '../text/json-text.js';
import { brokenRow, type Format, type Row, Shape } from './row.js';

const MAX_SHAPES = 256;
export const NO_NAMES = new Shape([]);

/** One JSON object on each line. */
export function ndjsonFormat(dataStart: number): Format {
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

  function parse(text: string, wasWhole: boolean): Row | undefined {
    const line = text.trim();
    if (line === '') return undefined;
    const broken = wasWhole ? undefined : checkLine(line);
    if (broken) return broken;
    const { names, values } = membersOf(line);
    return { shape: shapeOf(names), cells: values.map(textOfValue), json: values, fault: undefined };
  }

  return {
    extension: 'ndjson',
    quoting: false,
    delimiter: '',
    shape: undefined,
    heading: [],
    dataStart,
    parse,
    warnings: () => [],
  };
}

const SLIPS = [
  [/^(\/\/|#|\/\*)/, 'JSON has no comments, so remove it'],
  [/,[\s\]}]*$/, 'Remove the comma after its last value'],
  [/[:,[]\s*-?(NaN|Infinity)\b/, 'JSON has no NaN or Infinity, so write null'],
  [/^\{\s*['“\w]/, 'Put names and texts in straight double quotes'],
] as const;

function checkLine(line: string): Row | undefined {
  if (isTooDeep(line)) return brokenRow(NO_NAMES, 'too-deep', `it is nested over ${MAX_DEPTH} deep. Flatten it.`);
  if (line.startsWith('{') && isJson(line)) return undefined;
  const fix = SLIPS.find(([slip]) => slip.test(line))?.[1] ?? 'Write one whole object on each line';
  return brokenRow(NO_NAMES, 'bad-json', `the line is not a valid JSON object. ${fix}.`);
}
