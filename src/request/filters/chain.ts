import { isUtf8 } from 'node:buffer';
import { RatebatchError } from '../../errors.js';
import { quoted } from '../../input/missing-columns.js';
import { isBlank } from '../../input/row.js';
import { jsonString, membersOf, textOfValue } from '../../text/json-text.js';
import { RowFault } from '../row-fault.js';
import { FILTERS, type Filter, type FilterContext, type FilterPlace, type Transform } from './table.js';

/** What the filters of one placeholder come to. */
export interface FilterChain {
  readonly filterNames: readonly string[];
  /** Gives the final text, which after `split` is a JSON list. `json` is how an NDJSON value or a pick was written. */
  readonly transform: ((text: string, json: string | undefined, label: string) => string) | undefined;
  /** For one value. A list has had it applied to each of its parts. */
  readonly type: Filter['type'];
  readonly ifBlank: Filter['ifBlank'];
  readonly isList: boolean;
  readonly raw: boolean;
  readonly keepsType: boolean;
  readonly mends: boolean;
  readonly fetches: boolean;
  readonly defaultText: string | undefined;
}

interface TypedFilter {
  readonly name: string;
  readonly filter: Filter;
  readonly given: readonly string[];
}

/** `content` is what stands between a placeholder's braces. */
export function readFilters(content: string, place: FilterPlace, context: FilterContext): FilterChain {
  const pieces = content.includes('|') ? splitUnescaped(content.slice(content.indexOf('|') + 1), '|') : [];
  // In `{{ a | default:x }}` the spaces are layout, while in `{{a|split: }}` the space is the separator.
  const isSpaced = (piece: string): boolean => /^\s/.test(piece) || /^\s/.test(content);
  const all = pieces.map((piece) => readFilter(isSpaced(piece) ? piece.trim() : piece, place));
  const only = (role: keyof Filter): TypedFilter | undefined => {
    const [first, second] = all.filter(({ filter }) => filter[role]);
    if (second && (second.name !== first?.name || role === 'splits')) {
      throw new RatebatchError(`cannot be both ${first?.name} and ${second.name}. Choose one.`);
    }
    return first;
  };
  const [split, typed] = [only('splits'), only('type')];
  if (typed && !split && place !== 'json') {
    throw new RatebatchError(`cannot take |${typed.name} in this place, since only a value of --json has a type.`);
  }
  const splitAt = split ? all.indexOf(split) : all.length;
  const whole = pipeline(all.slice(0, splitAt), context);
  const type = typed?.filter.type;
  return {
    filterNames: all.map(({ name }) => name),
    transform: split
      ? listMaker(whole, separatorOf(split), pipeline(all.slice(splitAt), context), type)
      : whole && ((text, _, label) => whole(text, label)),
    type: split ? undefined : type,
    ifBlank: only('ifBlank')?.filter.ifBlank,
    isList: split !== undefined,
    raw: only('raw') !== undefined,
    keepsType: all.every(({ filter }) => !filter.make || filter.keepsType),
    mends: all.some(({ filter }) => filter.mends),
    fetches: all.some(({ filter }) => filter.fetches),
    defaultText: all.find(({ name }) => name === 'default')?.given[0],
  };
}

function readFilter(text: string, place: FilterPlace): TypedFilter {
  const [typedName = '', ...pieces] = splitUnescaped(text, ':');
  const name = typedName.trim().toLowerCase();
  const filter = Object.hasOwn(FILTERS, name) ? FILTERS[name] : undefined;
  if (!filter) {
    throw new RatebatchError(
      `has an unknown filter ${quoted(name)}. The filters are ${Object.keys(FILTERS).join(', ')}.`,
    );
  }
  if (filter.places && !filter.places.includes(place)) {
    throw new RatebatchError(`cannot take |${name} in this place, where it has no meaning.`);
  }
  const { takes = [], colonsIn } = filter;
  const given = pieces.map((piece) => piece.replace(/\\([:|{}\\])/g, '$1'));
  if (colonsIn && given.length > takes.length) {
    const at = takes.indexOf(colonsIn);
    given.splice(at, 0, given.splice(at, given.length - takes.length + 1).join(':'));
  }
  if (given.length !== takes.length || (filter.splits && given[0] === '')) {
    const escapes = takes.length > 0 ? '. A backslash escapes ":", "|" and "}"' : '';
    throw new RatebatchError(`must be written |${[name, ...takes].join(':')}${escapes}.`);
  }
  return { name, filter, given };
}

/** The pieces keep their backslashes. */
function splitUnescaped(text: string, sign: string): string[] {
  const pieces = [''];
  for (const [unit] of text.matchAll(/\\?./gs)) pieces.push(unit === sign ? '' : `${pieces.pop()}${unit}`);
  return pieces;
}

type Pipeline = (text: string, label: string) => string;

/** Those of the filters that change a value, one after the other. */
function pipeline(filters: readonly TypedFilter[], context: FilterContext): Pipeline | undefined {
  const stages = filters.flatMap(({ filter, given }): [Filter, Transform][] =>
    filter.make ? [[filter, filter.make(given, context)]] : [],
  );
  if (stages.length === 0) return undefined;
  return (text, label) => {
    let value: string | Buffer = text;
    for (const [{ ofBytes, skipsBlank }, transform] of stages) {
      if (typeof value !== 'string' && ofBytes) value = ofBytes(value);
      else {
        const before = asText(value, label);
        value = skipsBlank && isBlank(before) ? '' : transform(before, label);
      }
    }
    return asText(value, label);
  };
}

function asText(value: string | Buffer, label: string): string {
  if (typeof value === 'string') return value;
  if (isUtf8(value)) return new TextDecoder().decode(value);
  throw new RowFault('bad-file', `${label} names a file that is not UTF-8 text. Put |base64 after |file.`);
}

/** A line break is hard to type into a flag. */
function separatorOf({ given: [typed = ''] }: TypedFilter): string {
  return typed === '\\n' ? '\n' : typed;
}

function listMaker(
  whole: Pipeline | undefined,
  separator: string,
  each: Pipeline | undefined,
  type: Filter['type'],
): FilterChain['transform'] {
  return (text, json, label) => {
    // An NDJSON value that is a list already has its parts.
    const parts =
      json?.startsWith('[') && !whole
        ? membersOf(json).values.map(textOfValue)
        : (whole?.(text, label) ?? text).split(separator);
    const filled = parts.map((part) => part.trim()).filter(Boolean);
    const values = each ? filled.map((part) => each(part, label)) : filled;
    if (values.some(isBlank) && type)
      throw new RowFault('bad-value', `${label} has a part that comes out blank. Correct it.`);
    return `[${values.map((value) => (type ? type(value.trim(), label) : jsonString(value))).join(',')}]`;
  };
}
