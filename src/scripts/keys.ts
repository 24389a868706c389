import { hash } from 'node:crypto';
import { isRepeatable, type Request } from '../exchange.js';

// Keys and tags are derived, never stored, so a change to a recipe here changes the keys of runs that users hold.

const KEYED_METHODS = new Set(['POST', 'PATCH', 'DELETE']);

export function digest(text: string): string {
  return hash('sha256', text, 'hex');
}

/** A UUID that depends only on the seed. It is marked version 4, since some servers accept no other. */
export function uuidOf(seed: string): string {
  const hex = digest(seed);
  const variant = '89ab'[Number.parseInt(hex.charAt(16), 16) & 3];
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** What the journal keeps of a key: enough to see that it, or its header, has changed. Never 0. */
export function tagOf(header: string, key: string): number {
  return Number.parseInt(digest(`${header}\n${key}`).slice(0, 12), 16) || 1;
}

/** Puts the row's own key on the request, or for a method that needs one, the key that comes of `seed`. */
export function withKey(
  request: Request,
  header: string,
  ownKey: string | undefined,
  seed: string,
): { readonly request: Request; readonly keyTag: number } {
  const key = ownKey ?? (KEYED_METHODS.has(request.method) ? uuidOf(seed) : undefined);
  return {
    request: key === undefined ? request : withHeaders(request, { [header]: key }),
    keyTag: isRepeatable(request.method) ? 0 : tagOf(header, key ?? ''),
  };
}

export function withHeaders(request: Request, headers: Readonly<Record<string, string>>): Request {
  // Spreading an object and then adding a key to it takes ten times as long.
  return { ...request, headers: Object.assign({}, request.headers, headers) };
}

/** Equal for requests that are equal, credentials and all, whatever their bodies. */
export function requestDigest({ method, origin, path, headers }: Request): string {
  return digest(JSON.stringify([method, origin, path, Object.entries(headers).sort()]));
}
