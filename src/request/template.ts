import { MASK } from '../secrets/mask.js';
import type { ColumnRef } from './cells.js';
import type { FilterChain } from './filters/chain.js';

export type Env = Readonly<Record<string, string | undefined>>;

export interface PickRef {
  readonly step: string;
  readonly pick: string;
}

interface PlaceholderBase extends FilterChain {
  /** As typed, braces included. */
  readonly source: string;
  /** For messages, like `column "Email"`. See `holding`. */
  label: string;
  /** It stands under a credential's name, or in a login. Set once the text around it has been read. */
  inCredentialPlace: boolean;
  /** It is all of the value of a body's field. */
  isWholeField: boolean;
}

export type CellPart = PlaceholderBase & ColumnRef & { readonly kind: 'cell' };
export type EnvPart = PlaceholderBase & {
  readonly kind: 'env';
  readonly name: string;
  /** Undefined only when credentials may be missing. */
  readonly value: string | undefined;
  /** It gives some of a URL's origin. */
  inOrigin: boolean;
};
/** A `--var`, or the content of `{{file:PATH}}`. */
export type ConstantPart = PlaceholderBase & {
  readonly kind: 'constant';
  readonly value: string;
  readonly isFile: boolean;
};
export type PickPart = PlaceholderBase &
  PickRef & { readonly kind: 'pick' /** It is a credential, here or elsewhere. */; isSecret?: boolean };
export type Placeholder = CellPart | EnvPart | ConstantPart | PickPart;

export interface TextPart {
  /** Text of the last two kinds is a credential that was typed into the flag. See `Secrecy`. */
  readonly kind: 'text' | 'masked' | 'credential';
  readonly source: string;
}

export type Part = TextPart | Placeholder;
export type Template = readonly Part[];

/** A backslash escapes a brace only among the filters. */
export const PLACEHOLDER = /(\{\{[^{}|]*(?:\|(?:[^{}\\]|\\.)*)?\}\})/g;
/** Stands for each character of a placeholder in an outline. */
export const HOLE = '\0';

/** The text with its placeholders blanked out, at the same length, so that a sign in a column's name divides nothing. */
export function outline(text: string): string {
  return text.replace(PLACEHOLDER, (placeholder) => HOLE.repeat(placeholder.length));
}

/** The text before and after the first `sign` outside a placeholder. */
export function cutAt(text: string, sign: string): [string, string | undefined] {
  const at = outline(text).indexOf(sign);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + sign.length)];
}

/** Whether there is more to an outline than placeholders and their labels, as in `Bearer {{x}}` or `session={{x}}`. */
export function holdsTypedValue(outlined: string): boolean {
  if (!outlined.includes(HOLE)) return !/^\s*(true|false)?\s*$/i.test(outlined);
  return /[\p{L}\d]/u.test(outlined.replace(/^\s*[a-z-]{1,24} +|[\w.-]+=\\?"?(?=\0)/gi, ''));
}

export function isPlaceholder(part: Part): part is Placeholder {
  return 'label' in part;
}

export function hasPicks(template: Template): boolean {
  return template.some((part) => part.kind === 'pick');
}

/** Whether its text depends on the row. */
export function varies(part: Part): boolean {
  return part.kind === 'cell' || part.kind === 'pick';
}

/** Whether it holds anything that tells one row's request from another's, or one job's. */
export function hasData(template: Template): boolean {
  return template.some((part) => part.kind === 'cell' || part.kind === 'constant');
}

/** Whether it holds anything that a row's identity leaves out as a credential. */
export function hasCredentials(template: Template): boolean {
  return template.some((part) => part.kind === 'env' || part.kind === 'credential');
}

/** Whether people are shown anything else than is sent, leaving aside cells and picks. */
export function hasSecrets(template: Template): boolean {
  return hasCredentials(template) || template.some((part) => part.kind === 'masked');
}

/** The template as typed, but for the credentials typed into it. */
export function maskedSource(template: Template): string {
  const sourceOf = (part: Part): string => {
    if (!isPlaceholder(part)) return part.kind === 'text' ? part.source : MASK;
    return part.inCredentialPlace ? withoutDefault(part.source) : part.source;
  };
  return template.map(sourceOf).join('');
}

/** A placeholder as typed, but for the text of its `default`, which may be a credential. */
export function withoutDefault(source: string): string {
  return source.replace(/(?<=\|\s*default\s*:)(?:[^|}\\]|\\.)+/gi, MASK);
}

/** Where a template's text comes from, for messages: its flag, and the cells and picks in it. */
export function placeOf(flag: string, template: Template): string {
  const labels = template.filter(isPlaceholder).flatMap((part) => (varies(part) ? [part.label] : []));
  return labels.length > 0 ? `${flag} (${labels.join(', ')})` : flag;
}
