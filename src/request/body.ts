import { readFileSync, statSync } from 'node:fs';
import { messageOf, RatebatchError } from '../errors.js';
import { quoted } from '../input/missing-columns.js';
import { MAX_RECORD_BYTES } from '../input/records.js';
import { isCredentialName } from '../secrets/secrets.js';
import { isJson, isTooDeep, MAX_DEPTH, parsedJson } from '../text/json-text.js';
import { percentDecoded } from './address.js';
import { type Field, fillFields, readField } from './fields.js';
import { escapeForUrl, fill, type Scope } from './fill.js';
import { readJson } from './json-template.js';
import type { RowOptions } from './options.js';
import { RowFault } from './row-fault.js';
import { cutAt, outline, type Part, type Template, type TemplateReader } from './template.js';

export const BODY_FLAGS = ['json', 'form', 'body'] as const;
export const JSON_TYPE = 'application/json';
const FORM_TYPE = 'application/x-www-form-urlencoded';

export interface BodyTemplate {
  /** Undefined where it depends on the text. */
  readonly contentType: string | undefined;
  fill(scope: Scope): string | undefined;
}

export function givenBodyFlags(options: RowOptions): (typeof BODY_FLAGS)[number][] {
  return BODY_FLAGS.filter((flag) => (flag === 'form' ? options.form?.length : options[flag] !== undefined));
}

export function readBody(options: RowOptions, reader: TemplateReader): BodyTemplate | undefined {
  const given = givenBodyFlags(options).map((flag) => `--${flag}`);
  if (given.length > 1) throw new RatebatchError(`${given.join(' and ')} each give the whole body. Use one of them.`);
  if (options.json !== undefined)
    return { contentType: JSON_TYPE, fill: readJson(textOf(options.json, '--json'), reader) };
  if (options.body !== undefined) {
    const template = readPlain(textOf(options.body, '--body'), reader);
    return { contentType: undefined, fill: (scope) => fill(template, scope) };
  }
  if (!options.form?.length) return undefined;
  const fields = options.form.map((field) => readFormField(field, reader));
  return { contentType: FORM_TYPE, fill: (scope) => fillFields(fields, scope, escapeForUrl) };
}

function textOf(given: string, flag: string): string {
  if (!given.startsWith('@')) return given;
  const path = given.slice(1);
  try {
    if (statSync(path).size > MAX_RECORD_BYTES) throw new Error('it is over 16 MiB');
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new RatebatchError(`${flag} cannot read its template from ${path} as UTF-8 text: ${messageOf(error)}.`);
  }
}

function readFormField(text: string, reader: TemplateReader): Field {
  const [name, value] = cutAt(text, '=');
  if (value === undefined || name === '') throw new RatebatchError('--form takes NAME=VALUE, once for each field.');
  const encoded = (piece: string): string =>
    piece.replace(/(\{\{[^{}]*\}\}|\{\{)|[^{]+|\{/g, (found, kept) => kept ?? encodeURIComponent(found));
  const isCredential = isCredentialName(outline(name));
  return readField(
    { name: encoded(name), value: encoded(value), isCredential, decode: percentDecoded },
    '--form',
    reader,
  );
}

/** Where a credential may be typed into free text: `name=value`, `"name": "value"` and `<name>value<`. */
const NAMED_VALUE = /(?<![\w.[\]-])([\w.[\]-]+)(?:="?([^&\s"]+)|"\s*:\s*"([^"\\]*(?:\\.[^"\\]*)*)|>([^<]+)(?=<\/))/dg;

function readPlain(text: string, reader: TemplateReader): Template {
  const parts: Part[] = [];
  let from = 0;
  for (const match of outline(text).matchAll(NAMED_VALUE)) {
    const span = match.indices?.slice(2).find(Boolean);
    if (!span || !isCredentialName(match[1] ?? '')) continue;
    parts.push(...reader.read(text.slice(from, span[0]), '--body'));
    parts.push(...reader.markTyped(reader.read(text.slice(...span), '--body'), percentDecoded));
    from = span[1];
  }
  return [...parts, ...reader.read(text.slice(from), '--body')];
}

/** The type of a body that came as text. `source` names its column or flag. */
export function contentTypeOf(body: string, source: string, scope: Scope): string {
  if (/^\s*(?:[[{"]|-?\d[\d.]*\s*$|(?:true|false|null)\s*$)/.test(body)) {
    if (isTooDeep(body))
      throw new RowFault('too-deep', `the body in ${quoted(source)} is nested over ${MAX_DEPTH} deep. Flatten it.`);
    if (isJson(body)) return JSON_TYPE;
    if (/^\s*[[{]/.test(body)) {
      scope.warnings?.add(
        source,
        'begins like JSON but is not valid JSON, and will be sent as text',
        'Check its quotes, or build it with --json',
      );
    }
  }
  return /^[\w.%[\]-]+=\S*$/.test(body) ? FORM_TYPE : 'text/plain; charset=utf-8';
}

const CHARACTERS_PER_TOKEN = 4;

/** What a language model's API would charge the body to, and about how much: its length, plus the reply that it allows. */
export function usageOf(body: string | undefined): { model: string; tokens: number } {
  if (body === undefined) return { model: '', tokens: 0 };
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
