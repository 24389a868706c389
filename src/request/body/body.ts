import { RatebatchError } from '../../errors.js';
import { quoted } from '../../input/missing-columns.js';
import { secrecyOfField } from '../../secrets/credentials.js';
import { isJson, isTooDeep, MAX_DEPTH, parsedJson } from '../../text/json-text.js';
import { fill, type Scope } from '../fill.js';
import type { RequestOptions } from '../options.js';
import { RowFault } from '../row-fault.js';
import { cutAt, outline, type Part, PLACEHOLDER, type Template } from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { percentDecoded } from '../url/address.js';
import { type Field, fillFields, markWholeField, readField } from '../url/fields.js';
import { looksLikeForm } from '../url/query-secrets.js';
import { readJson } from './json-template.js';

/** The options that each give the whole body. */
export const BODY_OPTIONS = ['json', 'form', 'body', 'multipart', 'uploadFile'] as const;
export const JSON_TYPE = 'application/json';
const FORM_TYPE = 'application/x-www-form-urlencoded';

/** A body of text. */
export interface BodyTemplate {
  /** Undefined where it depends on the text. */
  readonly contentType: string | undefined;
  fill(scope: Scope): string | undefined;
}

export function givenBodyOptions(options: RequestOptions): (typeof BODY_OPTIONS)[number][] {
  return BODY_OPTIONS.filter((name) => typeof options[name] === 'string' || options[name]?.length);
}

export function readBody(options: RequestOptions, reader: TemplateReader): BodyTemplate | undefined {
  const given = givenBodyOptions(options).map((name) => (name === 'uploadFile' ? '--upload-file' : `--${name}`));
  if (given.length > 1) throw new RatebatchError(`${given.join(' and ')} each give the whole body. Use one of them.`);
  if (options.json !== undefined) return readJsonBody(options.json, '--json', reader);
  if (options.body !== undefined) {
    const template = readPlain(reader.textOrFile(options.body, '--body'), reader);
    return { contentType: undefined, fill: (scope) => fill(template, scope) };
  }
  if (!options.form?.length) return undefined;
  const fields = options.form.map((field) => readFormField(field, reader));
  return { contentType: FORM_TYPE, fill: (scope) => fillFields(fields, scope) };
}

export function readJsonBody(given: string, flag: string, reader: TemplateReader): BodyTemplate {
  return { contentType: JSON_TYPE, fill: readJson(reader.textOrFile(given, flag), flag, reader) };
}

function readFormField(text: string, reader: TemplateReader): Field {
  const [name, value] = cutAt(text, '=');
  if (value === undefined || name === '') throw new RatebatchError('--form takes NAME=VALUE, once for each field.');
  if (value.startsWith('@')) {
    reader.warnings.add(
      `--form sends the "@" in field ${quoted(name)} as text. To upload a file, use -F (--multipart).`,
    );
  }
  const encoded = (piece: string): string =>
    piece
      .split(PLACEHOLDER)
      .map((each, at) => (at % 2 === 1 ? each : each.split('{{').map(encodeURIComponent).join('{{')))
      .join('');
  const field = readField(encoded(name), encoded(value), secrecyOfField(outline(name)), '--form', reader);
  if (field.template.at(-2)?.source.endsWith('=')) markWholeField(field.template.slice(-1));
  return field;
}

/** Where a credential may be typed into free text: `name=value`, `"name": "value"` and `<name>value<`. */
const NAMED_VALUE = /(?<![\w.[\]-])([\w.[\]-]+)(?:="?([^&\s"]+)|"\s*:\s*"([^"\\]*(?:\\.[^"\\]*)*)|>([^<]+)(?=<\/))/dg;

/** Each such name, with the place of its value. */
export function* namedValues(text: string): Generator<{ name: string; start: number; end: number; isForm: boolean }> {
  for (const { 1: name = '', 2: inForm, indices } of outline(text).matchAll(NAMED_VALUE)) {
    const [start, end] = indices?.slice(2).find(Boolean) ?? [0, 0];
    if (end > 0) yield { name, start, end, isForm: inForm !== undefined };
  }
}

function readPlain(text: string, reader: TemplateReader): Template {
  const parts: Part[] = [];
  let from = 0;
  for (const { name, start, end, isForm } of namedValues(text)) {
    const secrecy = secrecyOfField(name);
    if (secrecy === 'data' && !/^\0+$/.test(outline(text.slice(start, end)))) continue;
    parts.push(...reader.read(text.slice(from, start), '--body'));
    const value = reader.read(text.slice(start, end), '--body');
    markWholeField(value);
    if (isForm && secrecy !== 'data') reader.markCells(value, 'masked');
    parts.push(...reader.markTyped(value, secrecy, percentDecoded));
    from = end;
  }
  return [...parts, ...reader.read(text.slice(from), '--body')];
}

/** The type of a body that came as text. `source` names its column or flag. */
export function contentTypeOf(body: string, source: string, scope: Scope): string {
  if (/^\s*(?:[[{"]|-?\d[\d.]*\s*$|(?:true|false|null)\s*$)/.test(body)) {
    if (isTooDeep(body))
      throw new RowFault('too-deep', `the body in ${quoted(source)} is nested over ${MAX_DEPTH} deep. Flatten it.`);
    if (isJson(body)) return JSON_TYPE;
    if (/^\s*[[{]/.test(body) && !body.includes('{{steps.')) {
      scope.warnings?.add(
        source,
        'begins like JSON but is not valid JSON, and will be sent as text',
        'Check its quotes, or build it with --json',
      );
    }
  }
  return looksLikeForm(body) ? FORM_TYPE : 'text/plain; charset=utf-8';
}

const CHARACTERS_PER_TOKEN = 4;
const NO_USAGE = { model: '', tokens: 0 };

/** What a language model's API would charge the body to, and about how much: its length, plus the reply that it allows. */
export function usageOf(body: string | undefined): { model: string; tokens: number } {
  if (body === undefined) return NO_USAGE;
  const tokens = Math.ceil(body.length / CHARACTERS_PER_TOKEN);
  const parsed = /"(?:model|max_\w*tokens)"/.test(body) ? parsedJson(body) : undefined;
  if (typeof parsed !== 'object' || parsed === null) return { model: '', tokens };
  const fields: Partial<Record<string, unknown>> = { ...parsed };
  const limit = fields.max_completion_tokens ?? fields.max_output_tokens ?? fields.max_tokens;
  const allowed = typeof limit === 'object' ? 0 : Number(limit);
  return {
    model: typeof fields.model === 'string' ? fields.model : '',
    tokens: tokens + (Number.isSafeInteger(allowed) && allowed > 0 ? allowed : 0),
  };
}
