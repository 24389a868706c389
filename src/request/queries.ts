import { RatebatchError } from '../errors.js';
import { type BodyTemplate, readJsonBody } from './body/body.js';
import { fill, type Scope } from './fill.js';
import type { RequestOptions } from './options.js';
import type { RequestTemplate } from './request-template.js';
import { outline, type Template } from './template.js';
import type { TemplateReader } from './template-reader.js';
import { Target } from './url/target.js';
import { readUrl } from './url/url-template.js';

/** A read that asks about a step's request: a poll, or a search for what it made. */
export interface QueryTemplate {
  readonly target: Target;
  readonly body: BodyTemplate | undefined;
}

export interface VerifyTemplate extends QueryTemplate {
  found(scope: Scope): string;
}

export function readPoll(
  { pollUrl }: RequestOptions,
  { base }: RequestTemplate,
  reader: TemplateReader,
): QueryTemplate | undefined {
  if (pollUrl === undefined) return undefined;
  return { target: new Target(readUrl(pollUrl, '--poll-url', reader), base, 'pollUrl', '--poll-url'), body: undefined };
}

export function readVerify(
  options: RequestOptions,
  { base }: RequestTemplate,
  reader: TemplateReader,
): VerifyTemplate | undefined {
  const { verifyUrl, verifyJson, verifyFound = '$' } = options;
  if (verifyUrl === undefined) return undefined;
  return {
    target: new Target(readUrl(verifyUrl, '--verify-url', reader), base, 'verifyUrl', '--verify-url'),
    body: verifyJson === undefined ? undefined : readJsonBody(verifyJson, '--verify-json', reader),
    found: readFound(verifyFound, reader),
  };
}

const QUOTED = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/gs;

/** A JSONPath whose strings may hold placeholders. A value is escaped for its quotes, so that it stays text. */
function readFound(path: string, reader: TemplateReader): (scope: Scope) => string {
  const flag = '--verify-found';
  const shape = outline(path);
  if (shape.replace(QUOTED, '').includes('\0')) {
    throw new RatebatchError(`${flag} can hold a placeholder only inside quotes, like $[?@.title=="{{Title}}"].`);
  }
  const pieces: [template: Template, quote: string][] = [];
  let from = 0;
  for (const { 0: string, index } of shape.matchAll(QUOTED)) {
    pieces.push([reader.read(path.slice(from, index + string.length), flag, 'path'), string.charAt(0)]);
    from = index + string.length;
  }
  const filled = ([template, quote]: [Template, string], scope: Scope): string =>
    fill(template, { ...scope, warnings: undefined }, (value) => escapedFor(quote, value)) ?? '';
  return (scope) => pieces.map((piece) => filled(piece, scope)).join('') + path.slice(from);
}

/** RFC 9535 lets a string escape only its own kind of quote. */
function escapedFor(quote: string, value: string): string {
  const json = JSON.stringify(value).slice(1, -1);
  return quote === '"' ? json : json.replace(/\\.|'/g, (found) => ({ '\\"': '"', "'": "\\'" })[found] ?? found);
}
