import { readFileSync, statSync } from 'node:fs';
import { type Document, type ErrorCode, isMap, isNode, isScalar, LineCounter, parseDocument, visit } from 'yaml';
import { type ZodType, z } from 'zod';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import { plainText } from '../text/plain-text.js';
import { nearest } from './spelling.js';

const LARGEST_FILE_BYTES = 1e6;
const PROBLEMS_SHOWN = 10;

const QUOTE_IT = "Put the value in quotes, like '...'.";
const QUOTE_TEMPLATE = "a value that begins with {{ has to be in quotes, like '{{id}}'.";
const LIST_IN_BRACKETS = 'inside { }, each part is "name: value". Several values go in a list, like [a, b].';
/** The library's own messages quote the file, which may hold credentials. */
const SYNTAX_ADVICE: Partial<Record<ErrorCode, string>> = {
  DUPLICATE_KEY: 'this key is given twice. Keep one; several values go in a list, like [a, b].',
  TAB_AS_INDENT: 'YAML cannot be indented with tabs. Use spaces.',
  BAD_INDENT: 'the indentation does not line up, or a bracket is not closed.',
  BAD_DQ_ESCAPE: 'a backslash has a special meaning in double quotes. Use single quotes.',
  MISSING_CHAR: 'a closing quote, a comma, a colon or a dash is missing here or just above.',
  MULTIPLE_DOCS: 'a second document begins. Remove the --- line.',
  BLOCK_AS_IMPLICIT_KEY: `the next line is indented too far, or the value holds ": ". If so: ${QUOTE_IT}`,
  TAG_RESOLVE_FAILED: `a leading ! has a special meaning in YAML. ${QUOTE_IT}`,
};

/** A field of text, read by a function that throws RatebatchError. */
export function parsedText<T>(parse: (text: string) => T): ZodType<T> {
  return z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      if (!(error instanceof RatebatchError)) throw error;
      context.addIssue({ code: 'custom', message: error.message });
      return z.NEVER;
    }
  });
}

/** A list, or one item standing for a list of one. */
export function oneOrMany<T>(item: ZodType<T>): ZodType<T[]> {
  return z.preprocess((value) => (value === undefined || Array.isArray(value) ? value : [value]), z.array(item));
}

/** Reads a YAML file. Every scalar reaches the schema as the text that was typed, so `007` and `true` are strings. */
export function readConfigFile<T>(path: string, schema: ZodType<T>): T {
  const source = readText(path);
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { schema: 'failsafe', merge: true, prettyErrors: false, lineCounter });
  const placeOf = (offset: number | undefined): string =>
    offset === undefined ? path : `${path}, line ${lineCounter.linePos(offset).line}`;

  const fault = syntaxFault(document, source);
  if (fault) throw new RatebatchError(`${placeOf(fault.offset)}: ${fault.advice}`);

  const result = schema.safeParse(dataOf(document, path), { error: adviceFor });
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, PROBLEMS_SHOWN).map((issue) => {
    const keys = issue.code === 'unrecognized_keys' ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
    const { offset, field } = locate(document, keys);
    return [placeOf(offset), field, issue.message].filter(Boolean).join(': ');
  });
  throw new RatebatchError(problems.join('\n'));
}

function readText(path: string): string {
  try {
    if (statSync(path).size > LARGEST_FILE_BYTES) throw new Error('it is over 1 MB');
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const reasons: Record<string, string> = {
      ENOENT: 'there is no such file',
      EISDIR: 'it is a folder',
      ERR_ENCODING_INVALID_ENCODED_DATA: 'it has to be saved as UTF-8',
    };
    throw new RatebatchError(
      `Cannot read the config file ${path}: ${reasons[codeOf(error) ?? ''] ?? messageOf(error)}.`,
    );
  }
}

function syntaxFault(document: Document, source: string): { offset: number; advice: string } | undefined {
  const faults: { offset: number; advice: string }[] = [];
  visit(document, {
    Map(_key, { range, items }) {
      const offset = range?.[0] ?? 0;
      if (source.startsWith('{{', offset)) faults.push({ offset, advice: QUOTE_TEMPLATE });
      else if (items.some(({ key }) => !isScalar(key))) faults.push({ offset, advice: 'a key has to be plain text.' });
      // `{keys: a, b}` makes a key of the value b, which the schema's message would then repeat.
      else if (items.some(({ value }) => value === null)) faults.push({ offset, advice: LIST_IN_BRACKETS });
    },
    Scalar(_key, { anchor, value, range }) {
      const advice = `a leading & has a special meaning in YAML. ${QUOTE_IT}`;
      if (anchor && !value) faults.push({ offset: range?.[0] ?? 0, advice });
    },
    Alias(_key, alias) {
      const advice = `a leading * has a special meaning in YAML. ${QUOTE_IT}`;
      if (!alias.resolve(document)) faults.push({ offset: alias.range?.[0] ?? 0, advice });
    },
  });
  for (const { code, pos } of [...document.errors, ...document.warnings]) {
    faults.push({
      offset: pos[0],
      advice: SYNTAX_ADVICE[code] ?? `this is not valid YAML. If it is text: ${QUOTE_IT}`,
    });
  }
  return faults.sort((a, b) => a.offset - b.offset)[0];
}

function dataOf(document: Document, path: string): unknown {
  try {
    return document.toJS() || {};
  } catch {
    throw new RatebatchError(`${path}: its aliases repeat too much, or merge what is not a map. Write the values out.`);
  }
}

/** The field as the file has it, and where it or its nearest parent stands. */
function locate(document: Document, keys: readonly PropertyKey[]): { offset: number | undefined; field: string } {
  let offset: number | undefined;
  let field = '';
  for (const [depth, key] of keys.entries()) {
    const parent = document.getIn(keys.slice(0, depth), true);
    const node = isMap(parent)
      ? parent.items.find((pair) => isScalar(pair.key) && pair.key.value === key)?.key
      : document.getIn(keys.slice(0, depth + 1), true);
    if (isNode(node)) offset = node.range?.[0];
    if (typeof key !== 'number') field += `${field && '.'}${plainText(String(key))}`;
    // An index that is not in the file comes from `oneOrMany`.
    else if (node !== undefined) field += `[${key}]`;
  }
  return { offset, field };
}

/** Never repeats a value. */
function adviceFor(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') {
    const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
    const [first = '', ...others] = issue.keys;
    const guess = nearest(first, known);
    const advice = guess === undefined ? `The settings here are ${known.join(', ')}.` : `Did you mean "${guess}"?`;
    return `no such setting. ${advice}${others.length > 0 ? ` Also unknown: ${plainText(others.join(', '))}.` : ''}`;
  }
  if (issue.input === undefined) return 'this setting is missing. Add it.';
  if (issue.code === 'invalid_value') return `has to be one of ${issue.values.join(', ')}.`;
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.expected === 'array') return 'has to be a list, like [a, b].';
  if (issue.expected !== 'string') return 'has to be lines of "name: value", indented under their parent.';
  return `has to be one value, not a ${Array.isArray(issue.input) ? 'list' : 'map'}. If it is text: ${QUOTE_IT}`;
}
