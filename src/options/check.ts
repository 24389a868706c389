import { RatebatchError } from '../errors.js';
import { plainText } from '../text/plain-text.js';
import { nearest } from '../text/spelling.js';
import type { FlagsOf } from './flags.js';
import { isSwitch, type Option, type OptionTable } from './table.js';
import { filled, readValue } from './values.js';

const PROBLEMS_SHOWN = 10;

/** The way to a value: `['steps', 1, 'poll-every']`. */
export type Keys = readonly (string | number)[];

/** Where options come from: flags, a job file or a program. */
export interface OptionSource {
  /** An option's name as it is written there. */
  spell(name: string): string;
  /** What a message about this value begins with. */
  placeOf(keys: Keys): string;
}

/** A number, `true`, `false`, `null` or nothing at all, as it was typed. In a JSON body it loses no digit. */
export class Literal {
  constructor(readonly text: string) {}
}

/** The one validator. It takes natural values or text, names every mistake, and gives the options as flags' text. */
export function checkOptions<T extends OptionTable>(
  table: T,
  given: unknown,
  { spell, placeOf }: OptionSource,
): FlagsOf<T> {
  const problems: { readonly line: string; readonly option: string | undefined }[] = [];

  function noting<Value>(keys: Keys, option: string | undefined, check: () => Value): Value | undefined {
    try {
      return check();
    } catch (error) {
      if (!(error instanceof RatebatchError)) throw error;
      problems.push({ line: [placeOf(keys), error.message].filter(Boolean).join(': '), option });
      return undefined;
    }
  }

  function checkTable(options: OptionTable, value: unknown, keys: Keys, parent?: string): object {
    const known = new Map(Object.entries(options).map(([name, option]) => [spell(name), { name, option }]));
    const checked = (noting(keys, parent, () => pairsOf(value)) ?? []).map(([key, one]) => {
      const { name = key, option } = known.get(key) ?? {};
      const check = (): unknown => {
        if (!option) throw unknownKey(key, [...known.keys()], Object.keys(table).map(spell));
        return checkOption(option, one, [...keys, key], parent ?? name);
      };
      return [name, noting([...keys, key], parent ?? name, check)] as const;
    });
    for (const [key, { name, option }] of known) {
      if (option.required && isMap(value) && !checked.some(([other]) => other === name)) {
        problems.push({ line: `${placeOf([...keys, key])}: this setting is missing. Add it.`, option: parent ?? name });
      }
    }
    return Object.fromEntries(checked.filter(([, one]) => one !== undefined));
  }

  function checkOption(option: Option, value: unknown, keys: Keys, name: string): unknown {
    const { listOf, mapOf, repeats } = option;
    if (listOf) return itemsOf(value).map((one, index) => checkTable(listOf, one, [...keys, index], name));
    if (mapOf) {
      return Object.fromEntries(
        pairsOf(value).map(([key, one]) => [key, checkTable(mapOf, one, [...keys, key], name)]),
      );
    }
    if (isSwitch(option)) return switchOf(value);
    const checkText = (text: string): string => {
      readValue(option, text);
      return text;
    };
    if (!repeats) return checkText(textOf(option, value));
    const separator = option.takes === 'header' ? ': ' : String(option.takes).startsWith('name=') && '=';
    const checkEach = (key: string | number, text: () => string): string | undefined =>
      noting([...keys, key], name, () => checkText(text()));
    if (Array.isArray(value)) return value.map((one, index) => checkEach(index, () => textOf(option, one)));
    if (!separator || !isMap(value)) return [checkText(textOf(option, value))];
    return pairsOf(value).map(([key, one]) => checkEach(key, () => `${key}${separator}${textOf(option, one)}`));
  }

  const flags = checkTable(table, given, []);
  if (problems.length === 0) return flags;
  const lines = problems.slice(0, PROBLEMS_SHOWN).map(({ line }) => line);
  throw new RatebatchError(lines.join('\n'), { code: 'bad-option', option: problems[0]?.option });
}

/** `steps[1].poll-every`. */
export function fieldOf(keys: Keys): string {
  return keys.map((key, at) => (typeof key === 'number' ? `[${key}]` : `${at ? '.' : ''}${plainText(key)}`)).join('');
}

function unknownKey(key: string, known: readonly string[], atTop: readonly string[]): RatebatchError {
  if (atTop.includes(key)) return new RatebatchError('this is for the whole job. Move it to the top level.');
  const guess = nearest(key, known);
  return new RatebatchError(
    `no such setting. ${guess ? `Did you mean "${guess}"?` : `The settings here are ${known.join(', ')}.`}`,
  );
}

// No message below repeats a value, which may be a credential.

function isMap(value: unknown): value is object {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Literal);
}

function pairsOf(value: unknown): (readonly [string, unknown])[] {
  if (!isMap(value)) throw new RatebatchError('has to be lines of "name: value", indented under their parent.');
  const pairs = Symbol.iterator in value ? [...(value as Iterable<[string, unknown]>)] : Object.entries(value);
  return pairs.filter(([, one]) => one !== undefined);
}

function itemsOf(value: unknown): readonly unknown[] {
  if (Array.isArray(value) && value.length > 0) return value;
  throw new RatebatchError('has to be a list of one or more, each beginning with a dash.');
}

function switchOf(value: unknown): boolean {
  const text = (value instanceof Literal ? value.text : String(value)).toLowerCase();
  if (text === 'true' || text === 'false') return text === 'true';
  throw new RatebatchError('has to be one of true, false.');
}

function textOf({ takes }: Option, value: unknown): string {
  if (typeof value === 'string') return value;
  if (value instanceof Literal) return filled(value.text);
  if (takes === 'json') return jsonOf(value);
  if (typeof value === 'number' && takes === 'duration') return `${value}ms`;
  if (['number', 'bigint', 'boolean'].includes(typeof value) || value instanceof URL) return String(value);
  const found = Array.isArray(value) ? 'a list' : isMap(value) ? 'a map' : value === null ? 'null' : typeof value;
  throw new RatebatchError(`has to be one value, not ${found}. If it is text, put it in quotes, like '...'.`);
}

function jsonOf(value: unknown, parents: readonly unknown[] = []): string {
  if (parents.includes(value)) throw new RatebatchError('holds itself, so it cannot be written as JSON.');
  const inner = (one: unknown): string => jsonOf(one, [...parents, value]);
  if (value instanceof Literal) return value.text || '""';
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value)) return `[${value.map(inner).join(',')}]`;
  if (isMap(value) && !('toJSON' in value)) {
    return `{${pairsOf(value).map(([key, one]) => `${JSON.stringify(key)}:${inner(one)}`)}}`;
  }
  const json = JSON.stringify(value);
  if (json === undefined || (json === 'null' && value !== null)) {
    throw new RatebatchError('holds a value that JSON does not have, such as undefined or NaN.');
  }
  return json;
}
