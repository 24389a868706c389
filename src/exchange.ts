/** Names are lower case. A repeated reply header is joined with `, `. */
export type Headers = Readonly<Record<string, string>>;

export interface Request {
  /** Upper case. */
  readonly method: string;
  /** As `URL.origin` gives it. */
  readonly origin: string;
  /** The path and the query, as they go on the wire. */
  readonly path: string;
  readonly headers: Headers;
  readonly body: string | undefined;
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

/** Whether the method only reads. Any other is a change. */
export function isRead(method: string): boolean {
  return method === 'GET' || method === 'HEAD' || method === 'OPTIONS';
}

/** Whether sending it twice does no harm, with no promise from the user. */
export function isRepeatable(method: string): boolean {
  return isRead(method) || method === 'PUT';
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}
