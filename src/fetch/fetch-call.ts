import { randomUUID } from 'node:crypto';
import { codeOf } from '../errors.js';
import { type Request as Described, defaultEffect, type Effect, type Reply } from '../exchange.js';

export type FetchInput = Parameters<typeof fetch>[0];

/** Enough of an error's body to tell a limit from a rejection. */
const PEEK_BYTES = 64 * 1024;
const PEEK_MS = 1000;
const NEVER_CONNECTED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'ENETUNREACH', 'UND_ERR_CONNECT_TIMEOUT'];

export interface CallOptions {
  readonly effect: Effect | undefined;
  readonly idempotent: boolean;
  readonly keyHeader: string;
}

/** One call of `fetch`, in a form that can be made again. */
export interface FetchCall {
  readonly url: URL;
  readonly init: RequestInit;
  readonly signal: AbortSignal | undefined;
  /** As lanes and the table of replies want it. Its body is there only if it is text. */
  readonly request: Described;
  /** Its body is a stream, which can be read only once. */
  readonly isOneShot: boolean;
}

/** Nothing for what is no web address, which the wrapped `fetch` will answer or refuse. */
export function webUrlOf(input: FetchInput): URL | undefined {
  const url = URL.parse(input instanceof Request ? input.url : String(input));
  return url?.protocol === 'http:' || url?.protocol === 'https:' ? url : undefined;
}

export async function prepareCall(
  url: URL,
  input: FetchInput,
  given: RequestInit,
  options: CallOptions,
): Promise<FetchCall> {
  const inner = input instanceof Request ? input : undefined;
  const method = (given.method ?? inner?.method ?? 'GET').toUpperCase();
  const ownEffect = defaultEffect(method);
  // One instance serves calls of every kind, and only a POST can be a read in disguise.
  const effect =
    ownEffect === 'read' || (options.effect === 'read' && method !== 'POST')
      ? ownEffect
      : (options.effect ?? ownEffect);
  const headers = new Headers(given.headers ?? inner?.headers);
  const init = { ...given };
  if (options.idempotent && effect !== 'read' && !headers.has(options.keyHeader)) {
    headers.set(options.keyHeader, randomUUID());
    init.headers = headers;
  }
  if (inner?.body && !init.body) init.body = await bytesOf(inner);
  const { body } = init;
  const isOneShot = body ? typeof body === 'object' && Symbol.asyncIterator in body : Boolean(inner?.body);
  const { origin, pathname, search } = url;
  const request: Described = {
    method,
    effect,
    origin,
    path: pathname + search,
    headers: Object.fromEntries(headers),
    body: typeof body === 'string' ? body : undefined,
    shownOrigin: origin,
    shownPath: pathname,
    secrets: [],
  };
  return { url, init, signal: given.signal ?? inner?.signal, request, isOneShot };
}

/** The body of a `Request`, unless it was given as a stream. The Fetch standard refuses just those under `no-cors`. */
async function bytesOf(request: Request): Promise<ArrayBuffer | undefined> {
  let copy: Request;
  try {
    copy = new Request(request, { mode: 'no-cors', method: 'POST' });
  } catch (error) {
    if (error instanceof TypeError) return undefined;
    throw error;
  }
  return copy.arrayBuffer();
}

/** The head of a reply and, with `readsBody`, the start of its body. The `Response` stays unread. */
export async function peek(response: Response, readsBody: boolean): Promise<Reply> {
  const chunks: Uint8Array[] = [];
  const reader = readsBody ? response.clone().body?.getReader() : undefined;
  if (reader) {
    const stop = (): void => void Promise.allSettled([reader.cancel()]);
    const timer = setTimeout(stop, PEEK_MS);
    for (let bytes = 0; bytes < PEEK_BYTES; ) {
      // A body that breaks off does so for its reader too, and the status still stands.
      const [read] = await Promise.allSettled([reader.read()]);
      if (read.status === 'rejected' || read.value.done) break;
      bytes += read.value.value.length;
      chunks.push(read.value.value);
    }
    clearTimeout(timer);
    stop();
  }
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: Buffer.concat(chunks),
    truncated: false,
  };
}

/** Whether `fetch` failed to connect to this very address. After a redirect to another, the request has been sent. */
export function neverConnected(error: unknown, { hostname, port, protocol }: URL): boolean {
  const outer = error instanceof Error ? error.cause : undefined;
  const cause: unknown = outer instanceof AggregateError ? outer.errors[0] : outer;
  if (!(cause instanceof Error) || !NEVER_CONNECTED.includes(codeOf(cause) ?? '')) return false;
  return 'port' in cause
    ? cause.port === Number(port || (protocol === 'https:' ? 443 : 80))
    : cause.message.includes(hostname);
}
