import { isUtf8 } from 'node:buffer';
import { STATUS_CODES } from 'node:http';
import { normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import type { Fault, Reply } from '../exchange.js';
import type { StoredReply } from '../journal/records.js';
import { isCredentialName, scrub } from '../secrets/secrets.js';
import { isJson, parsedJson } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import { descend } from './json-path.js';

/** Where APIs put their own account of an error, the most telling first. */
const MESSAGE_KEYS = [
  ['error', 'message'],
  ['errors', 0, 'message'],
  ['errors', 0, 'detail'],
  [0, 'message'],
  ['error_description'],
  ['message'],
  ['detail'],
  ['title'],
  ['errors', 0],
  ['error'],
];

/** The whole of a reply as it may be kept. */
export function storeReply(reply: Reply, secrets: readonly string[], includeHeaders: readonly string[]): StoredReply {
  const { status, body } = reply;
  const truncated = reply.truncated || undefined;
  const headers = includeHeaders.length > 0 ? someHeaders(reply, includeHeaders, secrets) : undefined;
  if (body.length === 0) return { status, truncated, headers };
  const contentType = reply.headers['content-type'] ?? '';
  const decoded = decode(body, contentType, reply.truncated);
  if (decoded === undefined) {
    const bytes = secrets.length > 0 ? Buffer.from(scrub(body.toString('latin1'), secrets), 'latin1') : body;
    return { status, base64: bytes.toString('base64'), truncated, headers };
  }
  const text = scrub(decoded, secrets);
  // Plain text that happens to read as a number stays text.
  const holdsJson = !truncated && (contentType.includes('json') || /^\s*[[{]/.test(text)) && isJson(text);
  // In valid JSON a line break can only be white space.
  return holdsJson
    ? { status, json: text.replace(/[\r\n]\s*/g, ''), truncated, headers }
    : { status, text, truncated, headers };
}

/** The reply with no more of its body than `maxBytes`. The same object, if that is all of it. */
export function cutReply(stored: StoredReply, maxBytes: number): StoredReply {
  const whole = stored.base64 ?? stored.json ?? stored.text ?? '';
  const encoding = stored.base64 === undefined ? 'utf8' : 'base64';
  if (Buffer.byteLength(whole, encoding) <= maxBytes) return stored;
  const { json, text, base64, ...rest } = stored;
  if (maxBytes === 0) return { ...rest, truncated: true };
  const head = Buffer.from(whole, encoding).subarray(0, maxBytes);
  const body = encoding === 'utf8' ? { text: decode(head, '', true) } : { base64: head.toString('base64') };
  return { ...rest, ...body, truncated: true };
}

/** A status that is not the wanted one, with the server's own words. */
export function statusFault({ status, json, text }: StoredReply): Fault {
  const words = serverWords(json, text);
  const heading = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  return { code: `http-${status}`, message: words && words !== heading ? `${heading}: ${words}` : heading };
}

export function serverWords(json: string | undefined, text: string | undefined): string {
  if (json === undefined) {
    const start = text?.slice(0, 4096) ?? '';
    return plainText(
      /<title>([^<]+)</i.exec(start)?.[1] ?? (/^\s*</.test(start) ? start.replace(/<[^<>]*>/g, ' ') : start),
    );
  }
  const value = parsedJson(json);
  const message = MESSAGE_KEYS.map((keys) => descend(value, keys)).find((found) => typeof found === 'string' && found);
  return plainText(typeof message === 'string' ? message : json === '{}' ? '' : json);
}

/** Undefined for bytes that are not text. A cut body may end inside a character. */
function decode(body: Buffer, contentType: string, cut: boolean): string | undefined {
  const label = /charset="?([\w-]+)/i.exec(contentType)?.[1];
  const encoding = (label && normalizeEncoding(label)) || 'utf-8';
  if (!encoding.startsWith('utf-16') && body.includes(0)) return undefined;
  if (encoding === 'utf-8' && body[0] !== 0xef && isUtf8(body)) return body.toString();
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(body, { stream: cut });
  } catch {
    return undefined;
  }
}

function someHeaders(reply: Reply, names: readonly string[], secrets: readonly string[]): Record<string, string> {
  const shown = (name: string, value: string): string => (isCredentialName(name) ? '***' : scrub(value, secrets));
  const present = Object.entries(reply.headers).filter(([name]) => names.includes(name));
  return Object.fromEntries(present.map(([name, value]) => [name, shown(name, value)]));
}
