import { RatebatchError } from '../errors.js';
import { quoted } from '../input/missing-columns.js';
import { columnKey } from '../input/row.js';
import { MASK } from '../secrets/secrets.js';

export type Env = Readonly<Record<string, string | undefined>>;
export type ValueType = 'number' | 'bool' | 'json';

/** A column that a row is asked for. */
export interface ColumnRef {
  readonly name: string;
  readonly key: string;
  /** Where the name can also be read as a path into NDJSON, like `user.tags[0]`: its keys. */
  readonly path?: readonly string[];
}

interface Placeholder extends ColumnRef {
  /** As typed, braces included. */
  readonly source: string;
  readonly raw: boolean;
  readonly type: ValueType | undefined;
  readonly ifBlank: 'omit' | 'null' | undefined;
}

export type CellPart = Placeholder & { readonly kind: 'cell' };
/** `value` is undefined only when credentials may be missing. */
export type EnvPart = Placeholder & { readonly kind: 'env'; readonly value: string | undefined };
/** `typed` text is a credential that was typed into the flag. */
export type Part = { readonly kind: 'text' | 'typed'; readonly source: string } | CellPart | EnvPart;
export type Template = readonly Part[];

const PLACEHOLDER = /(\{\{[^{}]*\}\})/g;
const URL_PASSWORD = /(?<=:\/\/[^/?#\s:"]{0,256}:)([^/?#\s"]+)(?=@)/;
const FILTERS = ['raw', 'number', 'bool', 'json', 'omit', 'null'];
const TEXT_FILTERS = ['raw', 'omit'];
/** Stands for each character of a placeholder in an outline. */
const HOLE = '\0';

/** Reads the templates of a run, and keeps what they ask for and what they give away. */
export class TemplateReader {
  readonly cells: CellPart[] = [];
  readonly envValues: string[] = [];
  readonly typedCredentials: string[] = [];
  /** The cells that are fed into a credential. */
  readonly credentialCells: CellPart[] = [];
  readonly #env: Env;
  readonly #mayLackEnv: boolean;

  constructor(env: Env, mayLackEnv: boolean) {
    this.#env = env;
    this.#mayLackEnv = mayLackEnv;
  }

  /** Each credential that the templates read so far put into a request. */
  credentials(): string[] {
    return [...this.envValues, ...this.typedCredentials];
  }

  read(text: string, flag: string, filters: readonly string[] = TEXT_FILTERS): Template {
    const parts: Part[] = [];
    for (const [index, source] of text.split(PLACEHOLDER).entries()) {
      if (index % 2 === 1) parts.push(this.#placeholder(source, flag, filters));
      else if (source.includes('{{'))
        throw new RatebatchError(`${flag} has a "{{" that is not closed. Write {{column}}.`);
      else parts.push(...this.#literal(source));
    }
    return parts;
  }

  /** For a value under a credential's name: whatever was typed there is a credential. `decode` undoes its escaping. */
  markTyped(template: Template, decode: (text: string) => string = String): Template {
    if (!holdsTypedValue(template)) return template;
    return template.map((part) => {
      if (part.kind !== 'text') return part;
      this.typedCredentials.push(part.source, decode(part.source));
      return { kind: 'typed', source: part.source };
    });
  }

  markCells(template: Template): void {
    for (const part of template) if (part.kind === 'cell') this.credentialCells.push(part);
  }

  /** A password in a URL is a credential in any flag. */
  #literal(text: string): Part[] {
    return text.split(URL_PASSWORD).flatMap((source, index): Part[] => {
      if (index % 2 === 1) this.typedCredentials.push(source);
      return source === '' ? [] : [{ kind: index % 2 === 1 ? 'typed' : 'text', source }];
    });
  }

  #placeholder(source: string, flag: string, allowed: readonly string[]): Part {
    const [name = '', ...typedFilters] = source
      .slice(2, -2)
      .split('|')
      .map((piece) => piece.trim());
    const filters = typedFilters.map((filter) => filter.toLowerCase());
    const refuse = (why: string): RatebatchError => new RatebatchError(`${flag}: ${quoted(source)} ${why}.`);
    if (name === '') throw refuse('names no column');
    for (const filter of filters) {
      if (!FILTERS.includes(filter))
        throw refuse(`has an unknown filter ${quoted(filter)}. The filters are ${FILTERS.join(', ')}`);
      if (!allowed.includes(filter))
        throw refuse(`cannot take |${filter} in this place, which allows ${allowed.join(', ')}`);
    }
    const oneOf = <T extends string>(...choices: T[]): T | undefined => {
      const chosen = choices.filter((choice) => filters.includes(choice));
      if (chosen.length > 1) throw refuse(`cannot be both ${chosen.join(' and ')}. Choose one`);
      return chosen[0];
    };
    const [type, ifBlank] = [oneOf<ValueType>('number', 'bool', 'json'), oneOf('omit', 'null')];
    const common = { source, key: columnKey(name), raw: filters.includes('raw'), type, ifBlank };
    if (name.startsWith('env.'))
      return { kind: 'env', name: name.slice(4), ...common, value: this.#envValue(name.slice(4), flag, ifBlank) };
    const path = common.key.replace(/\[(\d+)\]/g, '.$1').split('.');
    const part: CellPart = { kind: 'cell', name, ...common, path: path.length > 1 ? path : undefined };
    this.cells.push(part);
    return part;
  }

  #envValue(name: string, flag: string, ifBlank: string | undefined): string | undefined {
    const value = Object.hasOwn(this.#env, name) ? this.#env[name] : undefined;
    if (value) this.envValues.push(value);
    // An empty variable is nearly always a secret that failed to load.
    if (value || (value === '' && ifBlank)) return value;
    if (this.#mayLackEnv) return undefined;
    throw new RatebatchError(
      `${flag} needs the environment variable ${name}, which is ${value === '' ? 'empty' : 'not set'}. Set and export it.`,
    );
  }
}

/** The text with its placeholders blanked out, at the same length, so that a sign in a column's name divides nothing. */
export function outline(text: string): string {
  return text.replace(PLACEHOLDER, (placeholder) => HOLE.repeat(placeholder.length));
}

/** The text before and after the first `sign` outside a placeholder. */
export function cutAt(text: string, sign: string): [string, string | undefined] {
  const at = outline(text).indexOf(sign);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

/** Whether there is more to it than placeholders and their labels, as in `Bearer {{x}}` or `session={{x}}`. */
function holdsTypedValue(template: Template): boolean {
  const text = template.map((part) => (part.kind === 'text' ? part.source : HOLE)).join('');
  if (!text.includes(HOLE)) return !/^\s*(true|false)?\s*$/i.test(text);
  return /[\p{L}\d]/u.test(text.replace(/^\s*[a-z-]{1,24} +|[\w.-]+=\\?"?(?=\0)/gi, ''));
}

export function hasCells(template: Template): boolean {
  return template.some((part) => part.kind === 'cell');
}

export function hasCredentials(template: Template): boolean {
  return template.some((part) => part.kind === 'env' || part.kind === 'typed');
}

/** The template as typed, but for the credentials typed into it. */
export function maskedSource(template: Template): string {
  return template.map((part) => (part.kind === 'typed' ? MASK : part.source)).join('');
}
