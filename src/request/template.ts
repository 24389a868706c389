import { quoted } from '../input/missing-columns.js';
import { columnKey } from '../input/row.js';
import { UserError } from '../user-error.js';
import { MASK } from './secrets.js';

export type Env = Readonly<Record<string, string | undefined>>;
export type ValueType = 'number' | 'bool' | 'json';

/** A column that a row is asked for. */
export interface ColumnRef {
  readonly name: string;
  readonly key: string;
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
const FILTERS = ['raw', 'number', 'bool', 'json', 'omit', 'null'];
export const TEXT_FILTERS = ['raw', 'omit'];
/** Stands for each character of a placeholder in an outline. */
export const HOLE = '\0';

/** Reads the templates of a run, and keeps what they ask for and what they give away. */
export class TemplateReader {
  readonly cells: CellPart[] = [];
  readonly envValues: string[] = [];
  readonly typedCredentials: string[] = [];
  /** The keys of columns that are fed into a credential. */
  readonly credentialColumns = new Set<string>();
  readonly #env: Env;
  readonly #mayLackEnv: boolean;

  constructor(env: Env, mayLackEnv: boolean) {
    this.#env = env;
    this.#mayLackEnv = mayLackEnv;
  }

  read(text: string, flag: string, filters: readonly string[] = TEXT_FILTERS): Template {
    const parts: Part[] = [];
    for (const [index, source] of text.split(PLACEHOLDER).entries()) {
      if (index % 2 === 1) parts.push(this.#placeholder(source, flag, filters));
      else if (source.includes('{{')) throw new UserError(`${flag} has a "{{" that is not closed. Write {{column}}.`);
      else if (source !== '') parts.push({ kind: 'text', source });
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
    for (const part of template) if (part.kind === 'cell') this.credentialColumns.add(part.key);
  }

  /** Asks for a column as `{{name}}` would. */
  column(name: string): CellPart {
    const part: CellPart = {
      kind: 'cell',
      name,
      key: name,
      source: `{{${name}}}`,
      raw: false,
      type: undefined,
      ifBlank: undefined,
    };
    this.cells.push(part);
    return part;
  }

  #placeholder(source: string, flag: string, allowed: readonly string[]): Part {
    const [name = '', ...typedFilters] = source
      .slice(2, -2)
      .split('|')
      .map((piece) => piece.trim());
    const filters = typedFilters.map((filter) => filter.toLowerCase());
    const refuse = (why: string): UserError => new UserError(`${flag}: ${quoted(source)} ${why}.`);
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
    const part: CellPart = { kind: 'cell', name, ...common };
    this.cells.push(part);
    return part;
  }

  #envValue(name: string, flag: string, ifBlank: string | undefined): string | undefined {
    const value = Object.hasOwn(this.#env, name) ? this.#env[name] : undefined;
    if (value) this.envValues.push(value);
    // An empty variable is nearly always a secret that failed to load.
    if (value || (value === '' && ifBlank)) return value;
    if (this.#mayLackEnv) return undefined;
    throw new UserError(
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
  if (!text.includes(HOLE)) return text.trim() !== '';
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
