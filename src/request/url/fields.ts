import type { Secrecy } from '../../secrets/credentials.js';
import { escapeForUrl, fill, type Scope } from '../fill.js';
import { hasCredentials, hasData, isPlaceholder, type Template } from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { percentDecoded } from './address.js';

/** `name=value`, in a query or a form. */
export interface Field {
  readonly template: Template;
  /** Nothing but a credential, so a row is the same with or without it. */
  readonly isOnlyCredential: boolean;
}

/** The name and the value are percent-encoded already, but for their placeholders. */
export function readField(
  name: string,
  value: string | undefined,
  secrecy: Secrecy,
  flag: string,
  reader: TemplateReader,
): Field {
  const label = reader.read(value === undefined ? name : `${name}=`, flag);
  const template = [...label, ...readFieldValue(value ?? '', secrecy, flag, reader)];
  return { template, isOnlyCredential: isOnlyCredential(template, secrecy) };
}

/** A cell under a credential's name is masked, though it still tells rows apart. */
export function readFieldValue(text: string, secrecy: Secrecy, flag: string, reader: TemplateReader): Template {
  const value = reader.read(text, flag);
  reader.markCells(value, secrecy === 'data' ? 'data' : 'masked');
  return reader.markTyped(value, secrecy, percentDecoded);
}

export function isOnlyCredential(template: Template, secrecy: Secrecy): boolean {
  return secrecy === 'credential' && hasCredentials(template) && !hasData(template);
}

/** Notes a placeholder that is the whole value of a body's field, and so wipes the field if it is blank. */
export function markWholeField(value: Template): void {
  const [only, other] = value;
  if (only && !other && isPlaceholder(only)) only.isWholeField = true;
}

export function fillFields(fields: readonly Field[], scope: Scope): string {
  let text = '';
  for (const field of fields) {
    if (field.isOnlyCredential && scope.view === 'identity') continue;
    const filled = fill(field.template, scope, escapeForUrl);
    if (filled !== undefined) text += text === '' ? filled : `&${filled}`;
  }
  return text;
}
