import { textOfValue } from '../text/json-text.js';
import { compileJsonPath, type JsonDocument } from './json-path.js';

/** A `--fail-if` or `--throttle-if` rule. */
export interface BodyRule {
  readonly source: string;
  holds(document: JsonDocument): boolean;
}

const NOTHING = new Set(['null', 'false', '""', '[]', '{}']);
/** Short enough that a double holds it exactly. */
const SHORT_NUMBER = /^-?(?=[\d.]{1,15}$)\d+(\.\d+)?$/;

/** `PATH==VALUE`, `PATH!=VALUE`, or a bare path. */
export function compileRule(source: string): BodyRule {
  const at = operatorAt(source);
  const path = compileJsonPath(source.slice(0, at).trim());
  if (at === undefined) return { source, holds: (document) => path.find(document).some((json) => !NOTHING.has(json)) };
  const wanted = source
    .slice(at + 2)
    .trim()
    .replace(/^(["'])(.*)\1$/s, '$2');
  const equals = (json: string): boolean =>
    json === wanted ||
    textOfValue(json) === wanted ||
    (SHORT_NUMBER.test(json) && SHORT_NUMBER.test(wanted) && Number(json) === Number(wanted));
  if (source[at] === '=') return { source, holds: (document) => path.find(document).some(equals) };
  return {
    source,
    holds(document) {
      const found = path.find(document);
      return found.length === 0 ? path.singular && wanted !== 'null' : !found.every(equals);
    },
  };
}

/** Where `==` or `!=` stands outside the path's own brackets and quotes. */
function operatorAt(source: string): number | undefined {
  let depth = 0;
  for (const { 0: token, index } of source.matchAll(/'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[[\]]|[=!]=/g)) {
    if (token === '[') depth += 1;
    else if (token === ']') depth -= 1;
    else if (depth === 0 && token.endsWith('=')) return index;
  }
  return undefined;
}
