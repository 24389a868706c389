import { resolve } from 'node:path';
import { blaming, RatebatchError } from '../errors.js';
import { isPassing } from '../input/input.js';
import { quoted } from '../input/missing-columns.js';
import type { Secrecy } from '../secrets/credentials.js';
import { isJson, textOfValue } from '../text/json-text.js';
import { readTextFile } from '../text/text-file.js';
import { columnRef } from './cells.js';
import { LocalFiles } from './files/local-files.js';
import { NO_ROW, valueFor } from './fill.js';
import { type FilterChain, readFilters } from './filters/chain.js';
import { LookupTables } from './filters/lookup.js';
import type { FilterPlace } from './filters/table.js';
import type { RowOptions } from './options.js';
import { unlessFault } from './row-fault.js';
import {
  type CellPart,
  type Env,
  HOLE,
  holdsTypedValue,
  isPlaceholder,
  type Part,
  type PickRef,
  PLACEHOLDER,
  type Placeholder,
  type Template,
  varies,
  withoutDefault,
} from './template.js';

/** What templates must know of the input before it is opened. */
export interface InputFacts {
  hasColumn(name: string): boolean;
  isWorkbook(): boolean;
}

/** The picks that a template may use. */
export interface PickScope {
  /** The names of each earlier step's picks. */
  readonly steps: ReadonlyMap<string, readonly string[]>;
  /** For `{{picks.NAME}}`. */
  readonly own?: { readonly step: string; readonly names: readonly string[] };
}

/** For reading flags by themselves. Any name may then be a column's. */
const NO_INPUT: InputFacts = { hasColumn: () => true, isWorkbook: () => false };
const MAX_FILE_MIB = 16;
const NO_PICKS: PickScope = { steps: new Map() };
/** The same as `PLACEHOLDER`, inside a JSON string, where each backslash is doubled. */
const PLACEHOLDER_IN_JSON = /(\{\{[^{}|]*(?:\|(?:[^{}\\]|\\\\(?:\\.|[^\\])|\\[^\\])*)?\}\})/g;
const URL_PASSWORD = /(?<=:\/\/[^/?#\s:"]{0,256}:)([^/?#\s"]+)(?=@)/;

/** Reads the templates of a job, and keeps what they ask for and what they give away. */
export class TemplateReader {
  /** In the order in which they were read. */
  readonly placeholders: Placeholder[] = [];
  /** What was typed under a credential's name. */
  readonly typedSecrets: { readonly text: string; readonly secrecy: Secrecy }[] = [];
  /** The cells that are fed into a credential. */
  readonly secretCells: { readonly cell: CellPart; readonly secrecy: Secrecy }[] = [];
  readonly warnings = new Set<string>();
  readonly files = new LocalFiles();
  /** The texts that `--blank` makes blanks of. */
  readonly blanks: ReadonlySet<string>;
  readonly tables: LookupTables;
  readonly inputFolder: string;
  /** These two change as one step after another is read. */
  picks = NO_PICKS;
  relativeTo: RowOptions['relativeTo'];
  readonly #options: RowOptions;
  readonly #env: Env;
  readonly #input: InputFacts;
  readonly #vars: ReadonlyMap<string, string>;

  constructor(options: RowOptions, env: Env, input = NO_INPUT) {
    this.#options = options;
    this.#env = env;
    this.#input = input;
    this.#vars = new Map(options.var?.map(readVar));
    this.relativeTo = options.relativeTo;
    this.blanks = new Set(options.blank?.map((text) => text.trim()));
    this.tables = new LookupTables(this.blanks);
    this.inputFolder = resolve(options.inputFolder ?? options.cwd ?? '');
  }

  /** Each credential in the templates read so far. `masked` adds those that fingerprints do not know. */
  credentials(upTo: 'credential' | 'masked'): string[] {
    const typed = this.typedSecrets.filter(({ secrecy }) => secrecy === 'credential' || secrecy === upTo);
    const variables = this.placeholders.filter((part) => part.kind === 'env');
    const values = variables.flatMap((part) => part.value || []);
    const filtered = variables.filter((part) => upTo === 'masked' && part.transform && part.value);
    for (const part of filtered) values.push(unlessFault(() => valueFor(part, NO_ROW)) ?? '');
    return [...new Set([...values, ...typed.map(({ text }) => text)])].sort();
  }

  /** What a path that is typed into this flag is relative to. */
  folderOf(flag: string): string {
    return resolve(this.relativeTo?.[optionOf(flag)] ?? this.#options.cwd ?? '');
  }

  /** The template itself, or the content of the file that it names after an `@`. */
  textOrFile(given: string, flag: string): string {
    if (!given.startsWith('@')) return given;
    return blaming({ prefix: `${flag} ` }, () => textOfFile(resolve(this.folderOf(flag), given.slice(1))));
  }

  /** In a JSON string, text keeps its escapes, so that `\u007b\u007b` sends two braces. */
  read(text: string, flag: string, place: FilterPlace = 'text'): Template {
    const inJson = place === 'json' || place === 'json-name';
    return text.split(inJson ? PLACEHOLDER_IN_JSON : PLACEHOLDER).flatMap((source, index): Part[] => {
      if (index % 2 === 1) return [this.#placeholder(inJson ? jsonUnescaped(source) : source, flag, place)];
      if (!source.includes('{{')) return this.#literal(source);
      throw new RatebatchError(`${flag} has a "{{" that is not closed. Write {{column}}.`, { option: optionOf(flag) });
    });
  }

  /** For a value under a name: if that is a credential's, so is whatever was typed there. `decode` undoes its escaping. */
  markTyped(template: Template, secrecy: Secrecy, decode: (text: string) => string = String): Template {
    if (secrecy === 'data') return template;
    for (const part of template.filter(isPlaceholder)) {
      part.inCredentialPlace = true;
      if (part.defaultText) this.typedSecrets.push({ text: part.defaultText, secrecy: 'masked' });
    }
    if (!holdsTypedValue(template.map((part) => (part.kind === 'text' ? part.source : HOLE)).join(''))) return template;
    return template.map((part) => {
      if (part.kind !== 'text') return part;
      this.typedSecrets.push({ text: part.source, secrecy }, { text: decode(part.source), secrecy });
      return { kind: secrecy, source: part.source };
    });
  }

  markCells(template: Template, secrecy: Secrecy): void {
    if (secrecy === 'data') return;
    for (const cell of template) if (cell.kind === 'cell' && !cell.fetches) this.secretCells.push({ cell, secrecy });
  }

  /** A password in a URL is a credential in any flag. */
  #literal(text: string): Part[] {
    return text.split(URL_PASSWORD).flatMap((source, index): Part[] => {
      if (index % 2 === 1) this.typedSecrets.push({ text: source, secrecy: 'credential' });
      return source === '' ? [] : [{ kind: index % 2 === 1 ? 'credential' : 'text', source }];
    });
  }

  #placeholder(source: string, flag: string, place: FilterPlace): Placeholder {
    const blame = { option: optionOf(flag), prefix: `${flag}: ${quoted(withoutDefault(source))} ` };
    const part = blaming(blame, () => this.#resolve(source, flag, place));
    if (!varies(part) && part.filterNames.includes('lookup')) {
      throw new RatebatchError(`${blame.prefix}can only look up a cell or a pick. Write the value out.`, blame);
    }
    this.placeholders.push(part);
    return part;
  }

  #resolve(source: string, flag: string, place: FilterPlace): Placeholder {
    const content = source.slice(2, -2);
    const name = content.split('|', 1)[0]?.trim() ?? '';
    if (name === '') throw new RatebatchError('names no column.');
    const [folder, input] = [this.folderOf(flag), this.#input];
    const { files, tables, inputFolder } = this;
    const chain = readFilters(content, place, {
      folder,
      inputFolder,
      files,
      tables,
      isWorkbook: () => input.isWorkbook(),
    });
    const common = { ...chain, source, label: `{{${name}}}`, inCredentialPlace: false, isWholeField: false };

    const [, kind, rest = ''] = /^(env\.|var\.|file:|steps\.|picks\.)(.*)$/s.exec(name) ?? [];
    if (kind === 'env.') {
      const value = this.#envValue(rest, chain);
      return { ...common, kind: 'env', name: rest, label: `the environment variable ${rest}`, value, inOrigin: false };
    }
    if (kind === undefined || input.hasColumn(name)) {
      return { ...common, ...columnRef(name), kind: 'cell', label: `column ${quoted(name)}` };
    }
    if (kind === 'var.') return { ...common, kind: 'constant', value: this.#varValue(rest), isFile: false };
    if (kind === 'file:')
      return {
        ...common,
        kind: 'constant',
        value: textOfFile(resolve(folder, rest.trim())),
        isFile: true,
      };
    if (chain.filterNames.includes('file'))
      throw new RatebatchError('would let a reply choose a file to send. Name the file in a cell.');
    return { ...common, kind: 'pick', ...(kind === 'steps.' ? this.#earlierPick(rest) : this.#ownPick(rest)) };
  }

  #envValue(name: string, { ifBlank, defaultText }: FilterChain): string | undefined {
    const value = Object.hasOwn(this.#env, name) ? this.#env[name] : undefined;
    // An empty variable is nearly always a secret that failed to load.
    if (value || (value === '' && ifBlank)) return value;
    if (defaultText !== undefined) return '';
    if (this.#options.withoutCredentials) return undefined;
    const state = value === '' ? 'empty' : 'not set';
    throw new RatebatchError(`needs the environment variable ${name}, which is ${state}. Set and export it.`);
  }

  #varValue(name: string): string {
    const value = this.#vars.get(name);
    if (value === undefined) throw new RatebatchError(`has no value. Give it one with --var ${name}=VALUE.`);
    return value;
  }

  #earlierPick(reference: string): PickRef {
    const [step = '', pick = ''] = reference.split(/\.(.*)/s);
    const names = this.picks.steps.get(step);
    if (names) return checkedPick(step, pick, names, `step ${quoted(step)}`);
    const earlier = [...this.picks.steps.keys()].map(quoted).join(', ');
    const known = earlier ? `Before it come ${earlier}` : 'No step comes before this place';
    throw new RatebatchError(`names ${quoted(step)}, which is not an earlier step. ${known}.`);
  }

  #ownPick(pick: string): PickRef {
    const { own } = this.picks;
    if (own) return checkedPick(own.step, pick, own.names, 'its request');
    throw new RatebatchError("is only for --poll-url. An earlier step's pick is written {{steps.NAME.PICK}}.");
  }
}

function textOfFile(path: string): string {
  // It is read again for each step, and on each resume.
  if (isPassing(path)) throw new RatebatchError(`cannot read ${path}: it is not a plain file.`);
  return readTextFile(path, MAX_FILE_MIB);
}

function checkedPick(step: string, pick: string, names: readonly string[], owner: string): PickRef {
  if (names.includes(pick)) return { step, pick };
  const known = names.length > 0 ? `It picks ${names.map(quoted).join(', ')}` : 'Give it a pick of that name';
  throw new RatebatchError(`names ${quoted(pick)}, which ${owner} does not pick. ${known}.`);
}

function readVar(text: string): [name: string, value: string] {
  const [, name, value = ''] = /^\s*([\w-]+)\s*=(.*)$/s.exec(text) ?? [];
  if (name !== undefined) return [name, value];
  throw new RatebatchError('--var: write it as NAME=VALUE, with a name of letters, digits, _ and -.');
}

/** `pollUrl` for `--poll-url`, and `header` for `--header Accept`. */
function optionOf(flag: string): string {
  return flag.replace(/^-+| .*/g, '').replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
}

export function jsonUnescaped(text: string): string {
  return isJson(`"${text}"`) ? textOfValue(`"${text}"`) : text;
}
