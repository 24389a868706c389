import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from 'yaml';
import { blaming, RatebatchError } from '../errors.js';
import { readTextFile } from '../text/text-file.js';
import { checkOptions, fieldOf, type Keys, Literal } from './check.js';
import type { FlagsOf } from './flags.js';
import { dashed, type OptionTable } from './table.js';

const MAX_FILE_MIB = 1;
const LITERAL = /^(|true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;

const BLAME = { code: 'bad-option', option: 'config' };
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

export interface OptionsFile<T> {
  readonly flags: FlagsOf<T>;
  /** `job.yaml, line 7`: where a value stands, or else its nearest parent. */
  lineOf(keys: Keys): string;
  /** The first line with a placeholder of this name. */
  lineOfPlaceholder(name: string): string | undefined;
}

/** Reads a YAML file of a table's options. Every value is read as it was typed, so `007` stays `007`. */
export function readOptionsFile<T extends OptionTable>(table: T, path: string, shownPath = path): OptionsFile<T> {
  const source = blaming(BLAME, () => readTextFile(path, MAX_FILE_MIB)).replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { schema: 'failsafe', merge: true, prettyErrors: false, lineCounter });
  const lineAt = (offset: number | undefined): string =>
    offset === undefined ? shownPath : `${shownPath}, line ${lineCounter.linePos(offset).line}`;
  const fault = syntaxFault(document, source);
  if (fault) throw new RatebatchError(`${lineAt(fault.offset)}: ${fault.advice}`, BLAME);

  const lineOf = (keys: Keys): string => lineAt(offsetOf(document, keys));
  const placeOf = (keys: Keys): string => [lineOf(keys), fieldOf(keys)].filter(Boolean).join(': ');
  const lineOfPlaceholder = (name: string): string | undefined => {
    const placeholders = source.replace(/^ *#.*/gm, (comment) => ' '.repeat(comment.length)).matchAll(/\{\{([^{}|]*)/g);
    const found = [...placeholders].find(([, typed]) => typed?.trim() === name);
    return found && lineAt(found.index);
  };
  const flags = checkOptions(table, dataOf(document, shownPath), { spell: dashed, placeOf });
  return { flags, lineOf, lineOfPlaceholder };
}

function syntaxFault(document: Document, source: string): { offset: number; advice: string } | undefined {
  if (source.startsWith('```')) return { offset: 0, advice: 'this is a Markdown fence. Remove the lines of ```.' };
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
  visit(document, {
    Scalar(role, scalar) {
      const text = String(scalar.value);
      if (role !== 'key' && scalar.type === 'PLAIN' && LITERAL.test(text)) scalar.value = new Literal(text);
    },
  });
  try {
    // An object would put keys like "10" first.
    const data: unknown = document.toJS({ mapAsMap: true });
    return data === null || (data instanceof Literal && data.text === '') ? new Map() : data;
  } catch {
    throw new RatebatchError(
      `${path}: its aliases repeat too much, or merge what is not a map. Write the values out.`,
      BLAME,
    );
  }
}

function offsetOf(document: Document, keys: Keys): number | undefined {
  let offset: number | undefined;
  let node: unknown = document.contents;
  for (const key of keys) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find((one) => isScalar(one.key) && one.key.value === key) : undefined;
    node = isSeq(node) ? node.items[Number(key)] : pair?.value;
    const marker = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0];
  }
  return offset;
}
