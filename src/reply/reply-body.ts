import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import type { Headers, Reply } from '../exchange.js';
import { JsonDocument } from './json-document.js';
import type { Content } from './json-path.js';
import { beginsLikeJson, isEventStream, valuesIn } from './value-stream.js';

export type BodyFormat =
  | 'empty'
  | 'json'
  /** Server-sent events or JSON lines. */
  | 'values'
  /** It begins like one of those two, and is not. */
  | 'broken'
  | 'html'
  | 'xml'
  | 'text'
  | 'binary';

/** A reply as it came, decoded. Rules, picks, pages and signals all see this one. */
export interface ReplyBody extends Content {
  readonly headers: Headers;
  readonly format: BodyFormat;
  /** Empty for bytes that are not text. */
  readonly text: string;
}

const LINE_TYPES = /nd-?json|jsonl|json-?lines|stream\+json/i;
const HTML_TAG = /<(?:!doctype html|html|head|body|form|h1)[\s>]/i;
/** A page shows what it is within this many characters. */
const OPENING_LENGTH = 1024;
const OPENING_BRACE = 0x7b;

/** The decoding is kept on the reply itself. A `WeakMap` would keep each one alive until a full collection. */
const DECODED = Symbol('decoded');
const decoders = new Map<string, InstanceType<typeof TextDecoder>>();

type DecodedReply = Reply & { [DECODED]?: { readonly reply: Reply; readonly body: ReplyBody } };

/** Decodes a reply the first time that it is asked about. */
export function bodyOf(reply: DecodedReply): ReplyBody {
  // A copy of a reply with some changes has the original's.
  if (reply[DECODED]?.reply !== reply) reply[DECODED] = { reply, body: readBody(reply) };
  return reply[DECODED].body;
}

/** For finding errors: JSON with a stray byte, as from a server that writes Latin-1 unannounced, can still say that it failed. */
export function lenientBodyOf(reply: Reply): ReplyBody {
  const body = bodyOf(reply);
  if (body.format !== 'binary' || reply.body[0] !== OPENING_BRACE) return body;
  return readBody({ ...reply, headers: {}, body: Buffer.from(reply.body.toString()) });
}

/** A reply that stands for a part of another, such as one element of a pack's. */
export function replyWith(document: JsonDocument, status: number, headers: Headers): Reply {
  const { text } = document;
  const reply: DecodedReply = { status, headers, body: Buffer.from(text), truncated: false };
  reply[DECODED] = { reply, body: { headers, format: 'json', text, document } };
  return reply;
}

/** Undefined for bytes that are not text. A cut body may end inside a character. */
export function decode(bytes: Buffer, contentType: string, isCut: boolean): string | undefined {
  const label = /charset="?([\w-]+)/i.exec(contentType)?.[1];
  const encoding = getBOMEncoding(bytes) ?? (label && normalizeEncoding(label)) ?? 'utf-8';
  try {
    // One that was left inside a character cannot serve again.
    const decoder = (!isCut && decoders.get(encoding)) || new TextDecoder(encoding, { fatal: true });
    if (!isCut) decoders.set(encoding, decoder);
    const text = decoder.decode(bytes, { stream: isCut });
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

function readBody({ headers, body, truncated }: Reply): ReplyBody {
  const type = headers['content-type'] ?? '';
  const text = body.length === 0 ? '' : decode(body, type, truncated);
  const as = (format: BodyFormat, document?: JsonDocument): ReplyBody => ({
    headers,
    format,
    text: text ?? '',
    document,
  });
  if (text === undefined) return as('binary');
  const isLikeJson = beginsLikeJson(text);
  // Plain text that happens to read as a number stays text.
  const mayBeJson = !truncated && (isLikeJson || type.includes('json')) && !LINE_TYPES.test(type);
  const document = mayBeJson ? JsonDocument.read(text) : undefined;
  if (document) return as('json', document);
  if (isLikeJson || isEventStream(text)) {
    const values = truncated ? undefined : valuesIn(text);
    return as(values ? 'values' : 'broken', values);
  }
  const opening = text.slice(0, OPENING_LENGTH).trimStart();
  if (HTML_TAG.test(opening) || (/html/i.test(type) && /<[a-z!]/i.test(opening) && !opening.startsWith('<?xml'))) {
    return as('html');
  }
  return as(opening.startsWith('<') ? 'xml' : text.trim() === '' ? 'empty' : 'text');
}
