import type { Headers, Reply } from '../exchange.js';
import type { StoredReply } from '../journal/records.js';
import { JsonDocument } from '../reply/json-document.js';
import { type Content, pickJson } from '../reply/json-path.js';
import { nextLink } from '../reply/link-header.js';
import { bodyOf, decode } from '../reply/reply-body.js';
import { valuesIn } from '../reply/value-stream.js';
import { isCredentialName } from '../secrets/credentials.js';
import { MASK, mask, maskBytes, maskJson } from '../secrets/mask.js';
import type { ReplyOptions } from './policy.js';

export type StoreOptions = Pick<ReplyOptions, 'picks' | 'failIf' | 'items' | 'includeHeaders' | 'maxBodyBytes'>;

type MutableReply = { -readonly [Field in keyof StoredReply]: StoredReply[Field] };

/** A character takes at most this many bytes for each unit of a string's length. */
const MAX_UTF8_BYTES = 3;

const keptHeaderNames = new WeakMap<StoreOptions, readonly string[]>();

/** A reply as it may be kept: masked, and cut to `--max-body`. Picks that this could change are made first. */
export function storeReply(reply: Reply, secrets: readonly string[], options: StoreOptions): StoredReply {
  const body = bodyOf(reply);
  const { format, text } = body;
  const stored: MutableReply = { status: reply.status };
  let isMasked = false;
  if (format === 'binary') {
    const bytes = maskBytes(reply.body, secrets);
    isMasked = bytes !== reply.body;
    stored.base64 = bytes.toString('base64');
  } else if (reply.body.length > 0) {
    const shown = format === 'json' ? maskJson(text, secrets) : mask(text, secrets);
    isMasked = shown !== text;
    if (format === 'json') stored.json = onOneLine(shown);
    else stored.text = shown;
  }
  // The items are read from the stored body, so it stays whole.
  const isCut = !options.items && cut(stored, options.maxBodyBytes);
  if (isCut || reply.truncated) stored.truncated = true;
  if (isMasked) stored.masked = true;
  if ((isCut || isMasked) && !options.items) stored.picks = picksOf(body, secrets, options);
  const headers = keptHeaders(reply.headers, secrets, options);
  if (headers) stored.headers = headers;
  if (reply.headers.location !== undefined) stored.location = mask(reply.headers.location, secrets);
  if (reply.headers.link !== undefined && nextLink(reply.headers.link)) stored.linksNext = true;
  return stored;
}

/** The masked JSON of each pick in a body, by its path. */
export function picksOf(body: Content, secrets: readonly string[], { picks }: StoreOptions): StoredReply['picks'] {
  const paths = body.document ? picks.map(({ path }) => path).filter(({ header }) => header === undefined) : [];
  if (paths.length === 0) return undefined;
  return Object.fromEntries(paths.map((path) => [path.source, maskJson(pickJson(path, body), secrets)]));
}

/** What paths see of a stored reply. */
export function contentOf({ json, text, truncated, headers: kept, location }: StoredReply): Content {
  const headers = location === undefined ? kept : { ...kept, location };
  if (json !== undefined) return { headers, document: new JsonDocument(json) };
  return { headers, document: text === undefined || truncated ? undefined : valuesIn(text) };
}

/** In valid JSON a line break can only be white space. */
function onOneLine(json: string): string {
  return json.includes('\n') || json.includes('\r') ? json.replace(/[\r\n]\s*/g, '') : json;
}

/** Leaves no more of the body than `maxBytes`, and tells whether there was more. */
function cut(stored: MutableReply, maxBytes: number): boolean {
  const whole = stored.base64 ?? stored.json ?? stored.text ?? '';
  const encoding = stored.base64 === undefined ? 'utf8' : 'base64';
  if (whole.length * MAX_UTF8_BYTES <= maxBytes || Buffer.byteLength(whole, encoding) <= maxBytes) return false;
  stored.json = stored.text = stored.base64 = undefined;
  if (maxBytes === 0) return true;
  const head = Buffer.from(whole, encoding).subarray(0, maxBytes);
  if (encoding === 'utf8') stored.text = decode(head, '', true);
  else stored.base64 = head.toString('base64');
  return true;
}

function keptHeaders(headers: Headers, secrets: readonly string[], options: StoreOptions): Headers | undefined {
  let names = keptHeaderNames.get(options);
  if (!names) {
    const read = [...options.picks, ...options.failIf].flatMap(({ path }) => path.header ?? []);
    names = [...options.includeHeaders, ...read];
    keptHeaderNames.set(options, names);
  }
  let kept: Record<string, string> | undefined;
  for (const name of names) {
    const value = Object.hasOwn(headers, name) ? headers[name] : undefined;
    if (value !== undefined) kept = { ...kept, [name]: isCredentialName(name) ? MASK : mask(value, secrets) };
  }
  return kept;
}
