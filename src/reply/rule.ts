import { textOfValue } from '../text/json-text.js';
import type { JsonDocument } from './json-document.js';
import { type Content, compileJsonPath, type JsonPath, splitOutsideBrackets } from './json-path.js';

/** A rule of `--fail-if`, `--throttle-if`, `--last-if` or `--until`. None holds for a body that has no JSON. */
export interface Rule {
  readonly source: string;
  readonly path: JsonPath;
  holds(content: Content): boolean;
}

const NOTHING = /^(?:null|false|""|\[\s*\]|\{\s*\})$/;
/** Short enough that a double holds it exactly. */
const SHORT_NUMBER = /^-?(?=[\d.]{1,15}$)\d+(\.\d+)?$/;

export function isFilled({ text }: JsonDocument): boolean {
  return !NOTHING.test(text);
}

/** `PATH==VALUE`, `PATH!=VALUE`, or a bare path. */
export function compileRule(source: string): Rule {
  const [left = ''] = splitOutsideBrackets(source, /[=!]=/);
  const path = compileJsonPath(left.trim());
  const operator = source.slice(left.length, left.length + 2);
  const wanted = source
    .slice(left.length + 2)
    .trim()
    .replace(/^(["'])(.*)\1$/s, '$2');
  const equals = ({ json }: JsonDocument): boolean =>
    json === wanted ||
    textOfValue(json) === wanted ||
    (SHORT_NUMBER.test(json) && SHORT_NUMBER.test(wanted) && Number(json) === Number(wanted));
  const holds = (content: Content): boolean => {
    if (!content.document && path.header === undefined) return false;
    const found = path.find(content);
    if (operator !== '!=') return found.some(operator === '==' ? equals : isFilled);
    return found.length === 0 ? path.singular && wanted !== 'null' : !found.every(equals);
  };
  return { source, path, holds };
}
