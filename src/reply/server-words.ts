import { STATUS_CODES } from 'node:http';
import type { Fault, Reply } from '../exchange.js';
import { mask } from '../secrets/mask.js';
import { textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import type { JsonDocument, Key } from './json-document.js';
import { bodyOf, type ReplyBody } from './reply-body.js';

/** Where APIs put their own account of an error, the most telling first. */
const MESSAGE_KEYS: readonly (readonly Key[])[] = [
  ['error', 'message'],
  ['errors', 0, 'message'],
  ['errors', 0, 'detail'],
  ['body', 'error', 'message'],
  [0, 'message'],
  ['error_description'],
  ['error_message'],
  ['message'],
  ['detail'],
  ['title'],
  ['errors', 0],
  ['error'],
];
/** Far more than a message shows, so that a credential which begins in the part shown is whole when it is masked. */
const OPENING_LENGTH = 16_384;

/** What a JSON body says, fit for a message. */
export function jsonWords(document: JsonDocument, secrets: readonly string[]): string {
  const found = MESSAGE_KEYS.map((keys) => document.descend(keys)?.text).find((json) => json && /^"[^"]/.test(json));
  const words = found === undefined ? document.text.replace(/^\{\s*\}$/, '') : textOfValue(found);
  return plainText(mask(words.slice(0, OPENING_LENGTH), secrets));
}

/** What any body says, fit for a message. */
export function wordsOf({ format, text, document }: ReplyBody, secrets: readonly string[]): string {
  if (format === 'json' && document) return jsonWords(document, secrets);
  const opening = mask(text.slice(0, OPENING_LENGTH), secrets);
  const title = /<title>([^<]+)</i.exec(opening)?.[1];
  return plainText(title ?? (/^\s*</.test(opening) ? opening.replace(/<[^<>]*>/g, ' ') : opening));
}

/** A status that is not the wanted one, with the server's own words. */
export function statusFault(reply: Reply, secrets: readonly string[]): Fault {
  const { status } = reply;
  const words = wordsOf(bodyOf(reply), secrets);
  const heading = `${status} ${STATUS_CODES[status] ?? ''}`.trim();
  return { code: `http-${status}`, message: words && words !== heading ? `${heading}: ${words}` : heading };
}
