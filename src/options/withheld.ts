import { RatebatchError } from '../errors.js';
import { type BODY_OPTIONS, givenBodyOptions, readBody } from '../request/body/body.js';
import { readUpload } from '../request/body/upload.js';
import { keyHeaderOf, readHeader } from '../request/headers.js';
import { readLogin } from '../request/login.js';
import { givesHeader } from '../request/overlay.js';
import { cutAt, maskedSource } from '../request/template.js';
import { TemplateReader } from '../request/template-reader.js';
import { readUrl } from '../request/url/url-template.js';
import { MASK } from '../secrets/mask.js';
import type { Flags } from './flags.js';
import { without } from './layers.js';
import { dashed, OPTIONS, type OptionName, type OptionTable } from './table.js';

const TABLE: OptionTable = OPTIONS;

/** A flag that was not saved, because a credential was typed into it. The journal has both forms. */
export type Withheld =
  | {
      readonly option: 'url' | 'baseUrl' | 'user' | 'header' | (typeof BODY_OPTIONS)[number];
      /** A header's name, as typed. */
      readonly name?: string;
    }
  | { readonly flag: OptionName };

/** Flags fit to be stored. Their `standIns` keep enough of each withheld one to show rows without it. */
export function withoutCredentials(flags: Flags): { options: Flags; withheld: Withheld[] } {
  const standIns: { url?: string; baseUrl?: string; user?: string; body?: string; header?: string[] } = {};
  const withheld: Withheld[] = [];

  for (const option of ['url', 'baseUrl', 'user'] as const) {
    const [text, flag] = [flags[option], `--${dashed(option)}`];
    if (text === undefined) continue;
    standIns[option] = ifTyped((reader) =>
      option === 'user' ? maskedSource(readLogin(text, flag, reader)) : readUrl(text, flag, reader).masked,
    );
    if (standIns[option] !== undefined) withheld.push({ option });
  }

  const header = flags.header?.filter((text) => {
    const name = cutAt(text, ':')[0].trim();
    const masked = ifTyped((reader) => maskedSource(readHeader(text, keyHeaderOf(flags), reader).value));
    if (masked === undefined) return true;
    standIns.header = [...(standIns.header ?? []), `${name}: ${masked}`];
    withheld.push({ option: 'header', name });
    return false;
  });

  for (const option of givenBodyOptions(flags)) {
    const text = flags[option];
    if (typeof text === 'string' && (text.startsWith('@') || option === 'uploadFile')) continue;
    standIns.body = ifTyped((reader) => {
      readBody({ [option]: text }, reader);
      readUpload({ [option]: text }, reader);
      return bodyStandIn(reader);
    });
    if (standIns.body !== undefined) withheld.push({ option });
  }

  const kept = { ...flags, ...(withheld.length > 0 && { standIns }) };
  for (const flag of Object.keys(flags) as OptionName[]) if (mayHoldCredential(flags, flag)) withheld.push({ flag });
  return { options: { ...without(kept, withheld.map(optionOf)), ...(header && { header }) }, withheld };
}

/** For the options that no row is shown by, and so need no stand-in. */
function mayHoldCredential(flags: Flags, name: OptionName): boolean {
  const isTypedIn = (options: Flags): boolean => withoutCredentials(options).withheld.length > 0;
  if (flags[name] === undefined) return false;
  if (name === 'steps') return flags.steps?.some(isTypedIn) === true;
  if (name === 'batchBody' || name === 'verifyJson') return isTypedIn({ json: flags[name] });
  if (name === 'pollUrl' || name === 'verifyUrl') return isTypedIn({ url: flags[name] });
  return TABLE[name]?.secret?.test(String(flags[name])) === true;
}

/** What `read` gives, if it met a typed credential. */
function ifTyped(read: (reader: TemplateReader) => string): string | undefined {
  const reader = new TemplateReader({ withoutCredentials: true }, {});
  const masked = read(reader);
  return reader.typedSecrets.length > 0 ? masked : undefined;
}

/** A body that asks for the same columns, and masks the same ones. */
function bodyStandIn({ placeholders, secretCells }: TemplateReader): string {
  const fields = placeholders.flatMap((part) => {
    if (part.kind !== 'cell' || /^(?:var\.|file:)/.test(part.name)) return [];
    return `${secretCells.some(({ cell }) => cell === part) ? 'secret=' : ''}{{${part.name}}}`;
  });
  return [MASK, ...fields].join(' ');
}

/** Each withheld flag must be given again, or one that takes its place. */
export function refuseLacking(withheld: readonly Withheld[], given: Flags): void {
  const lacking = withheld
    .filter((one) => !isGiven(one, given))
    .map((one) => ('name' in one ? `-H '${one.name}: ...'` : `--${dashed(optionOf(one))}`));
  if (lacking.length === 0) return;
  const flags = [...new Set(lacking)].join(' and ');
  const way = withheld.some((one) => 'option' in one) ? ' Written as {{env.NAME}}, one is read anew on each run.' : '';
  throw new RatebatchError(`Credentials are never saved, so pass ${flags} again.${way}`);
}

function isGiven(one: Withheld, given: Flags): boolean {
  const option = optionOf(one);
  if ('name' in one) return givesHeader(given, one.name?.toLowerCase() ?? '');
  if (option === 'user' || option === 'authCommand') return givesHeader(given, 'authorization');
  if ('flag' in one || option === 'url' || option === 'baseUrl') return given[option] !== undefined;
  return givenBodyOptions(given).length > 0;
}

function optionOf(one: Withheld): OptionName {
  return 'flag' in one ? one.flag : one.option;
}
