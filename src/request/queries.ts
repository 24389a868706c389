import { blaming, RatebatchError } from '../errors.js';
import { compileJsonPath } from '../reply/json-path.js';
import { type BodyTemplate, readJsonBody } from './body/body.js';
import { fill, isPending, type Scope, valueFor } from './fill.js';
import type { RequestOptions } from './options.js';
import type { RequestTemplate } from './request-template.js';
import { RowFault } from './row-fault.js';
import { outline, PLACEHOLDER, type Template, varies } from './template.js';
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
  const readBefore = reader.placeholders.length;
  const target = new Target(readUrl(verifyUrl, '--verify-url', reader), base, 'verifyUrl', '--verify-url');
  const body = verifyJson === undefined ? undefined : readJsonBody(verifyJson, '--verify-json', reader);
  const found = readFound(verifyFound, reader);
  const terms = reader.placeholders.slice(readBefore).filter(varies);
  return {
    target,
    body,
    found(scope) {
      // Such a search may well find nothing, whatever became of the write.
      if (terms.length > 0 && terms.every((term) => !isPending(term, scope) && !valueFor(term, scope)?.trim()))
        throw new RowFault('bad-value', 'all that it searches by is blank');
      return found(scope);
    },
  };
}

const BEFORE_PATTERN = /\b(?:match|search)\([^,]*,\s*$/;
const QUOTED = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/gs;

/** A JSONPath whose strings may hold placeholders. A value is escaped for its quotes, so that it stays text. */
function readFound(path: string, reader: TemplateReader): (scope: Scope) => string {
  const flag = '--verify-found';
  const shape = outline(path);
  if (shape.replace(QUOTED, '').includes('\0')) {
    throw new RatebatchError(`${flag} can hold a placeholder only inside quotes, like $[?@.title=="{{Title}}"].`);
  }
  blaming({ prefix: `${flag}: `, option: 'verifyFound' }, () => compileJsonPath(path.replace(PLACEHOLDER, '...')));
  const pieces: [template: Template, escape: (value: string) => string][] = [];
  let from = 0;
  for (const { 0: string, index } of shape.matchAll(QUOTED)) {
    const isPattern = BEFORE_PATTERN.test(shape.slice(0, index));
    const escaped = (value: string): string => escapedFor(string.charAt(0), isPattern ? asPattern(value) : value);
    pieces.push([reader.read(path.slice(from, index + string.length), flag, 'path'), escaped]);
    from = index + string.length;
  }
  return (scope) =>
    pieces.map(([template, escaped]) => fill(template, { ...scope, warnings: undefined }, escaped) ?? '').join('') +
    path.slice(from);
}

/** The I-Regexp (RFC 9485) that matches just this text. */
function asPattern(text: string): string {
  return text.replace(/[()*+.?[\\\]^{|}]/g, '\\$&').replaceAll('$', '[$]');
}

/** RFC 9535 lets a string escape only its own kind of quote. */
function escapedFor(quote: string, value: string): string {
  const json = JSON.stringify(value).slice(1, -1);
  return quote === '"' ? json : json.replace(/\\.|'/g, (found) => ({ '\\"': '"', "'": "\\'" })[found] ?? found);
}
