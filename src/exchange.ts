import { digest } from './text/digest.js';

/** Names are lower case. A repeated reply header is joined with `, `. */
export type Headers = Readonly<Record<string, string>>;

export const EFFECTS = ['read', 'set', 'create'] as const;

/** What a request does to the server: nothing, something that is harmless twice, or something that must happen once. */
export type Effect = (typeof EFFECTS)[number];

/** A body that is streamed, and never held whole. */
export interface Upload {
  readonly lengthBytes: number;
  /** Of the bytes, for keys of the cache and of equal reads. */
  readonly digest: string;
  /** What it holds, for people: names and sizes. */
  readonly description: string;
  /** Gives the same bytes each time, or throws: a file that has changed must not arrive whole. */
  open(): AsyncIterable<Uint8Array>;
}

export interface Request {
  /** Upper case. */
  readonly method: string;
  readonly effect: Effect;
  /** As `URL.origin` gives it. */
  readonly origin: string;
  /** The path and the query, as they go on the wire. */
  readonly path: string;
  readonly headers: Headers;
  readonly body: string | undefined;
  /** In place of `body`. */
  readonly upload?: Upload;
  /** `origin` and `path` with their credentials masked: the only forms fit for a file or a message. */
  readonly shownOrigin: string;
  readonly shownPath: string;
  /** Each credential in the request, in each form that a server might echo. */
  readonly secrets: readonly string[];
}

export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  /** Decompressed. */
  readonly body: Buffer;
  /** The server had more to say than `body` holds. */
  readonly truncated: boolean;
}

/** Why a row is not `ok`, or why an attempt brought no whole reply. */
export interface Fault {
  readonly code: string;
  readonly message: string;
}

/** The effect of a request that names none. */
export function defaultEffect(method: string): Effect {
  if (method === 'GET' || method === 'HEAD' || method === 'OPTIONS') return 'read';
  return method === 'PUT' ? 'set' : 'create';
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

export function withHeader(request: Request, name: string, value: string): Request {
  // A spread, or a literal with a computed name, takes several times as long.
  const headers: Record<string, string> = Object.assign({}, request.headers);
  headers[name] = value;
  return { ...request, headers };
}

/** Equal for requests that are equal, credentials and all, whatever their bodies. */
export function requestDigest({ method, origin, path, headers }: Request): string {
  return digest(JSON.stringify([method, origin, path, Object.entries(headers).sort()]));
}
