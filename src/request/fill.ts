import { isBlank, type Row, Shape } from '../input/row.js';
import { MASK } from '../secrets/mask.js';
import { textOfValue } from '../text/json-text.js';
import { cellOf, jsonOf } from './cells.js';
import type { Warnings } from './check/warnings.js';
import type { Picks } from './prepared-row.js';
import { RowFault } from './row-fault.js';
import type { Part, Placeholder, Template } from './template.js';

/** What a template is filled in for: the wire, people (credentials masked), or a fingerprint (credentials left out). */
export type View = 'sent' | 'shown' | 'identity';

/** What a template is filled in with. */
export interface Scope {
  readonly row: Row;
  readonly view: View;
  /** Undefined before the row runs. Picks then stay placeholders. */
  readonly picks: Picks | undefined;
  /** Only while the file is checked. */
  readonly warnings: Warnings | undefined;
}

export type Escape = (value: string, part: Placeholder) => string;

/** For templates without cells. */
export const NO_ROW = scopeOf({ shape: new Shape([]), cells: [], json: undefined, fault: undefined }, 'sent');

/** Passes as a number, a boolean, JSON and a path segment, so that a missing credential makes no row invalid. */
const UNSET_VALUE = '1';

export function scopeOf(row: Row, view: View, picks?: Picks): Scope {
  return { row, view, picks, warnings: undefined };
}

/** The template's text for a row, or undefined where a blank asks for it to be left out. */
export function fill(template: Template, scope: Scope, escaped?: Escape): string | undefined {
  let text = '';
  for (const part of template) {
    const piece = fillPart(part, scope, escaped);
    if (piece === undefined) return undefined;
    if (piece === '' && template.length > 1 && part.kind === 'cell') scope.warnings?.sawBlank(part);
    text += piece;
  }
  return text;
}

export function fillPart(part: Part, scope: Scope, escaped: Escape | undefined): string | undefined {
  switch (part.kind) {
    case 'text':
      return part.source;
    case 'masked':
      return scope.view === 'shown' ? MASK : part.source;
    case 'credential':
      return scope.view === 'sent' ? part.source : MASK;
    default: {
      if (isPending(part, scope)) return scope.view === 'identity' ? MASK : part.label;
      const value = valueFor(part, scope);
      if (part.ifBlank && isBlankValue(value, part)) return undefined;
      return standInFor(part, scope.view) ?? (escaped && !part.raw ? escaped(value, part) : value);
    }
  }
}

/** Whether it is a pick that has no value yet. */
export function isPending(part: Placeholder, scope: Scope): boolean {
  return part.kind === 'pick' && scope.picks === undefined;
}

/** What this view has in place of the value, if anything. */
export function standInFor(part: Placeholder, view: View): string | undefined {
  if (view === 'sent') return undefined;
  if (part.kind === 'env') return view === 'shown' ? `{{env.${part.name}}}` : MASK;
  return view === 'shown' && isSecret(part) ? MASK : undefined;
}

/** Whether its value is a credential that no mask of a row's cells would hide. */
export function isSecret(part: Placeholder): boolean {
  if (part.kind === 'pick') return part.isSecret === true;
  if (part.kind === 'env' || !part.inCredentialPlace) return false;
  return part.fetches || part.defaultText !== undefined || (part.kind === 'constant' && part.isFile);
}

/** A placeholder's text, after its filters. */
export function valueFor(part: Placeholder, scope: Scope): string {
  const text = unfiltered(part, scope);
  if (!part.transform) return text;
  // A mask is no value, and nor is a variable that is not set.
  if ((text === MASK && scope.view !== 'sent') || (part.kind === 'env' && part.value === undefined)) return text;
  return part.transform(text, writtenJson(part, scope), part.label);
}

export function unfiltered(part: Placeholder, scope: Scope): string {
  if (part.kind === 'cell') return cellOf(scope.row, part);
  if (part.kind === 'pick') return textOfValue(writtenJson(part, scope) ?? 'null');
  return part.value ?? UNSET_VALUE;
}

/** How an NDJSON value or a pick was written, which tells its type. */
export function writtenJson(part: Placeholder, scope: Scope): string | undefined {
  if (part.kind === 'cell') return jsonOf(scope.row, part);
  return part.kind === 'pick' ? scope.picks?.(part.step, part.pick) : undefined;
}

export function isBlankValue(value: string, part: Placeholder): boolean {
  return part.isList ? value === '[]' : isBlank(value);
}

export function escapeForUrl(value: string, part: Placeholder): string {
  if (!/[^\w.~-]/.test(value)) return value;
  if (/\p{Surrogate}/u.test(value)) throw new RowFault('bad-value', `${part.label} holds half a character. Remove it.`);
  return encodeURIComponent(value);
}
