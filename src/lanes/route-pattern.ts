import { RatebatchError } from '../errors.js';

/**
 * A test for requests, from a pattern such as `/search/*` or `POST /users/:id`.
 * `:name` is one segment, `*` is anything, and the query plays no part.
 */
export function compileRoute(pattern: string): (method: string, path: string) => boolean {
  const [, wanted, shape] = /^(?:([A-Za-z]+)\s+)?([/*][^\s?]*)$/.exec(pattern.trim()) ?? [];
  if (shape === undefined) {
    throw new RatebatchError(`"${pattern}" is not a route. Write it like /search/* or POST /users/:id, with no query.`);
  }
  const source = shape
    .replace(/[.+^${}()|[\]\\]/g, '\\$&')
    .replace(/\*+/g, '.*')
    .replace(/\/:\w+/g, '/[^/]+');
  const expression = new RegExp(`^${source}$`);
  const wantedMethod = wanted?.toUpperCase();
  return (method, path) => (wantedMethod ?? method) === method && expression.test(withoutQuery(path));
}

export function withoutQuery(path: string): string {
  const end = path.indexOf('?');
  return end < 0 ? path : path.slice(0, end);
}
