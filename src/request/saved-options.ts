import { RatebatchError } from '../errors.js';
import { MASK } from '../secrets/mask.js';
import { BODY_OPTIONS, givenBodyOptions, readBody } from './body/body.js';
import { readUpload } from './body/upload.js';
import { headerNameOf, keyHeaderOf, readHeader } from './headers.js';
import { readLogin } from './login.js';
import type { RowOptions } from './options.js';
import { cutAt, maskedSource } from './template.js';
import { TemplateReader } from './template-reader.js';
import { readUrl } from './url/url-template.js';

/** A flag that was not saved, because a credential was typed into it. */
export interface Withheld {
  readonly option: 'url' | 'baseUrl' | 'user' | 'header' | (typeof BODY_OPTIONS)[number];
  /** A header's name, as typed. */
  readonly name?: string;
}

type Editable = { -readonly [Key in keyof RowOptions]: RowOptions[Key] };

/** Options fit to be stored. Their `standIns` keep enough of each withheld flag to show rows without it. */
export function withoutCredentials<T extends RowOptions>(given: T): { options: T; withheld: Withheld[] } {
  const options: T & Editable = { ...given };
  const edited: Editable = options;
  const standIns: Editable = {};
  const withheld: Withheld[] = [];

  for (const option of ['url', 'baseUrl', 'user'] as const) {
    const text = given[option];
    if (text === undefined) continue;
    const flag = flagOf({ option });
    const masked = ifTyped((reader) =>
      option === 'user' ? maskedSource(readLogin(text, flag, reader)) : readUrl(text, flag, reader).masked,
    );
    if (masked === undefined) continue;
    delete edited[option];
    standIns[option] = masked;
    withheld.push({ option });
  }

  edited.header &&= edited.header.filter((text) => {
    const name = cutAt(text, ':')[0].trim();
    const masked = ifTyped((reader) => maskedSource(readHeader(text, keyHeaderOf(given), reader).value));
    if (masked === undefined) return true;
    standIns.header = [...(standIns.header ?? []), `${name}: ${masked}`];
    withheld.push({ option: 'header', name });
    return false;
  });

  for (const option of givenBodyOptions(given)) {
    const text = given[option];
    if (typeof text === 'string' && (text.startsWith('@') || option === 'uploadFile')) continue;
    const masked = ifTyped((reader) => {
      readBody({ [option]: text }, reader);
      readUpload({ [option]: text }, reader);
      return bodyStandIn(reader);
    });
    if (masked === undefined) continue;
    delete edited[option];
    standIns.body = masked;
    withheld.push({ option });
  }

  if (withheld.length > 0) edited.standIns = standIns;
  return { options, withheld };
}

/** A body that asks for the same columns, and masks the same ones. */
function bodyStandIn({ placeholders, secretCells }: TemplateReader): string {
  const fields = placeholders.flatMap((part) => {
    if (part.kind !== 'cell' || /^(?:var\.|file:)/.test(part.name)) return [];
    return `${secretCells.some(({ cell }) => cell === part) ? 'secret=' : ''}{{${part.name}}}`;
  });
  return [MASK, ...fields].join(' ');
}

/** What `read` gives, if it met a typed credential. */
function ifTyped(read: (reader: TemplateReader) => string): string | undefined {
  const reader = new TemplateReader({ withoutCredentials: true }, {});
  const masked = read(reader);
  return reader.typedSecrets.length > 0 ? masked : undefined;
}

/** Given flags override saved ones. Each withheld flag must be among them. */
export function mergeOptions<T extends RowOptions>(saved: T, withheld: readonly Withheld[], given: Partial<T>): T {
  const lacking = withheld.filter((flag) => !isGiven(flag, given));
  if (lacking.length > 0) {
    const flags = [...new Set(lacking.map(flagOf))].join(' and ');
    throw new RatebatchError(
      `Credentials are never saved, so pass ${flags} again. Written as {{env.NAME}}, one is read anew on each run.`,
    );
  }
  return overlay(saved, given);
}

/** Saved options with masks in place of the withheld flags. */
export function withStandIns(options: RowOptions): RowOptions {
  return overlay(options.standIns ?? {}, options);
}

/** One set of options over another: headers by name, and any body for any other. */
export function overlay<T extends RowOptions>(under: T, over: Partial<T>): T {
  const merged: T & Editable = { ...under };
  const edited: Editable = merged;
  delete edited.standIns;
  if (givenBodyOptions(over).length > 0) for (const option of BODY_OPTIONS) delete edited[option];
  // A login and an Authorization header say the same thing, so either replaces the other.
  if (hasHeader(over, 'authorization')) delete edited.user;
  const kept = under.header?.filter((text) => !isGiven({ option: 'header', name: headerNameOf(text) }, over));
  // A repeatable flag that was not given arrives as an empty list.
  const isSet = (value: unknown): boolean => value !== undefined && !(Array.isArray(value) && value.length === 0);
  Object.assign(merged, Object.fromEntries(Object.entries(over).filter(([, value]) => isSet(value))));
  if (kept) edited.header = [...kept, ...(over.header ?? [])];
  return merged;
}

function isGiven({ option, name = '' }: Withheld, given: RowOptions): boolean {
  if (option === 'url' || option === 'baseUrl') return given[option] !== undefined;
  if (option === 'user' || name.toLowerCase() === 'authorization') {
    return given.user !== undefined || given.authCommand !== undefined || hasHeader(given, 'authorization');
  }
  return option === 'header' ? hasHeader(given, name.toLowerCase()) : givenBodyOptions(given).length > 0;
}

function hasHeader(options: RowOptions, name: string): boolean {
  return options.header?.some((text) => headerNameOf(text) === name) ?? false;
}

function flagOf({ option, name }: Withheld): string {
  if (option === 'header') return `-H '${name}: ...'`;
  return option === 'baseUrl' ? '--base-url' : `--${option}`;
}
