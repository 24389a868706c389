import { type Escape, fill, type Scope } from './fill.js';
import { hasCells, hasCredentials, type Template, type TemplateReader } from './template.js';

/** `name=value`, in a query or a form. */
export interface Field {
  readonly template: Template;
  /** Nothing but a credential, so a row is the same with or without it. */
  readonly isOnlyCredential: boolean;
}

interface FieldText {
  readonly name: string;
  readonly value: string | undefined;
  readonly isCredential: boolean;
  /** From the wire's form of a typed credential to its own. */
  readonly decode: (text: string) => string;
}

export function readField(text: FieldText, flag: string, reader: TemplateReader): Field {
  const name = reader.read(text.value === undefined ? text.name : `${text.name}=`, flag);
  const value = reader.read(text.value ?? '', flag);
  const template = [...name, ...(text.isCredential ? reader.markTyped(value, text.decode) : value)];
  return { template, isOnlyCredential: text.isCredential && hasCredentials(template) && !hasCells(template) };
}

export function fillFields(fields: readonly Field[], scope: Scope, encode: Escape): string {
  let text = '';
  for (const { template, isOnlyCredential } of fields) {
    if (isOnlyCredential && scope.view === 'identity') continue;
    const field = fill(template, scope, encode);
    if (field === undefined) continue;

    text += text === '' ? field : `&${field}`;
  }
  return text;
}
