import { isJson, textOfValue } from '../text/json-text.js';
import { ESCAPED_ALPHANUMERIC, ESCAPINGS, type Escaping } from './escapes.js';

// Each function here gives back the very value that it was given if there was nothing to mask.

export const MASK = '***';
/** A shorter secret may be part of an ordinary word: `europe` in `european`. */
const MIN_LENGTH_INSIDE_WORDS = 12;
/** Such as a link, in a page, in a JSON string. */
const MAX_ESCAPE_LAYERS = 3;
const WORD_CHARACTER = /[\p{L}\p{N}]/u;

type Span = readonly [start: number, end: number];

/** Masks each secret, however JSON, HTML or a URL escapes it. */
export function mask(text: string, secrets: readonly string[], shown = MASK): string {
  if (!mayHold(text, secrets)) return text;
  const spans = spansOf(secrets, text, MAX_ESCAPE_LAYERS, new Map()).sort(([a], [b]) => a - b);
  let masked = '';
  let copiedTo = 0;
  for (const [start, end] of spans) {
    if (start >= copiedTo) masked += text.slice(copiedTo, start) + shown;
    copiedTo = Math.max(copiedTo, end);
  }
  return masked + text.slice(copiedTo);
}

/** Keeps valid JSON valid: a number that holds a secret becomes a string. */
export function maskJson(json: string, secrets: readonly string[]): string {
  if (!mayHold(json, secrets)) return json;
  let masked = '';
  let copiedTo = 0;
  for (const [start, end] of stringsAndNumbers(json)) {
    const token = json.slice(start, end);
    if (!mayHold(token, secrets)) continue;
    const text = textOfValue(token);
    const shown = /^\s*[[{]/.test(text) && isJson(text) ? mask(maskJson(text, secrets), secrets) : mask(text, secrets);
    if (shown === text) continue;
    masked += json.slice(copiedTo, start) + JSON.stringify(shown);
    copiedTo = end;
  }
  return masked + json.slice(copiedTo);
}

/** For a body that is not text. */
export function maskBytes(bytes: Buffer, secrets: readonly string[]): Buffer {
  if (secrets.length === 0) return bytes;
  const text = bytes.toString('latin1');
  const masked = mask(text, [...secrets, ...secrets.map((secret) => Buffer.from(secret).toString('latin1'))]);
  return masked === text ? bytes : Buffer.from(masked, 'latin1');
}

const longestRuns = new WeakMap<readonly string[], string[]>();

/** The quick way out: escaping leaves a secret's longest run of letters and digits as it is, or shows that it may not. */
function mayHold(text: string, secrets: readonly string[]): boolean {
  if (secrets.length === 0) return false;
  let runs = longestRuns.get(secrets);
  if (!runs) {
    runs = secrets.map((secret) => secret.split(/[^a-z\d]/i).reduce((a, b) => (b.length > a.length ? b : a)));
    longestRuns.set(secrets, runs);
  }
  return runs.some((run) => text.includes(run)) || ESCAPED_ALPHANUMERIC.test(text);
}

/** Where the secrets stand, under up to `layers` escapings. `searched` has the texts already seen, and how deeply. */
function spansOf(secrets: readonly string[], text: string, layers: number, searched: Map<string, number>): Span[] {
  if ((searched.get(text) ?? -1) >= layers) return [];
  searched.set(text, layers);
  const plain = secrets.flatMap((secret) => plainSpansOf(secret, text));
  if (layers === 0) return plain;
  const escaped = ESCAPINGS.flatMap((escaping) => {
    const spans = spansOf(secrets, text.replace(escaping.pattern, escaping.decode), layers - 1, searched);
    return spans.length > 0 ? spansBeforeDecoding(spans, text, escaping) : spans;
  });
  return plain.concat(escaped);
}

function plainSpansOf(secret: string, text: string): Span[] {
  const spans: Span[] = [];
  const joinsWord = (at: number): boolean =>
    WORD_CHARACTER.test(text.charAt(at - 1)) && WORD_CHARACTER.test(text.charAt(at));
  for (let start = secret ? text.indexOf(secret) : -1; start >= 0; start = text.indexOf(secret, start + 1)) {
    const end = start + secret.length;
    if (secret.length >= MIN_LENGTH_INSIDE_WORDS || !(joinsWord(start) || joinsWord(end))) spans.push([start, end]);
  }
  return spans;
}

/** Takes places in the decoded text back to the text as it came. */
function spansBeforeDecoding(spans: readonly Span[], text: string, { pattern, decode }: Escaping): Span[] {
  const sequences = text.matchAll(pattern);
  const before = new Map<number, number>();
  let sequence = sequences.next().value;
  let shift = 0;
  for (const place of spans.flat().sort((a, b) => a - b)) {
    for (; sequence && sequence.index - shift < place; sequence = sequences.next().value) {
      shift += sequence[0].length - decode(sequence[0]).length;
    }
    before.set(place, place + shift);
  }
  return spans.map(([start, end]) => [before.get(start) ?? start, before.get(end) ?? end]);
}

function* stringsAndNumbers(json: string): Iterable<Span> {
  const opening = /"|-?\d[\d.eE+-]*/g;
  const closing = /\\.|"/g;
  for (let found = opening.exec(json); found; found = opening.exec(json)) {
    if (found[0] === '"') {
      closing.lastIndex = opening.lastIndex;
      let next = closing.exec(json);
      while (next && next[0] !== '"') next = closing.exec(json);
      if (!next) return;
      opening.lastIndex = closing.lastIndex;
    }
    yield [found.index, opening.lastIndex];
  }
}
