/** One way in which a server may escape the text that it echoes. */
export interface Escaping {
  /** Matches one escaped character. */
  readonly pattern: RegExp;
  /** The character, or the sequence itself if it stands for none. */
  readonly decode: (sequence: string) => string;
}

const CONTROLS: Readonly<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t' };

/** The names that HTML has for ASCII punctuation, in the order of `NAMED_CHARACTERS`. */
const ENTITY_NAMES =
  'excl quot num dollar percnt amp apos lpar rpar ast plus comma period sol colon semi lt equals gt quest commat ' +
  'lbrack lsqb bsol rbrack rsqb Hat lowbar grave lbrace lcub vert verbar rbrace rcub';
const NAMED_CHARACTERS = '!"#$%&\'()*+,./:;<=>?@[[\\]]^_`{{||}}';
const ENTITIES = new Map(ENTITY_NAMES.split(' ').map((name, at) => [`&${name};`, NAMED_CHARACTERS.charAt(at)]));
const LAST_CODE_POINT = 0x10ffff;

const BACKSLASHES: Escaping = {
  pattern: /\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|[bfnrt"'/\\])/g,
  decode: (sequence) =>
    sequence.length > 2
      ? String.fromCharCode(Number.parseInt(sequence.slice(2), 16))
      : (CONTROLS[sequence.charAt(1)] ?? sequence.charAt(1)),
};

const HTML: Escaping = {
  pattern: /&(?:#\d{1,7}|#x[\da-f]{1,6}|[a-z]{2,6});/gi,
  decode(sequence) {
    if (sequence[1] !== '#') return ENTITIES.get(sequence) ?? sequence;
    const code = Number(`0${sequence.slice(2, -1)}`);
    return code <= LAST_CODE_POINT ? String.fromCodePoint(code) : sequence;
  },
};

/** A character of UTF-8, or else one byte, which is how a header's Latin-1 comes back. */
const PERCENT = /%(?:[cd][\da-f]|e[\da-f]%[89ab][\da-f]|f[0-4](?:%[89ab][\da-f]){2})%[89ab][\da-f]|%[\da-f]{2}/gi;

function decodePercent(sequence: string): string {
  return Buffer.from(sequence.replaceAll('%', ''), 'hex').toString(sequence.length > 3 ? 'utf8' : 'latin1');
}

export const ESCAPINGS: readonly Escaping[] = [
  BACKSLASHES,
  HTML,
  { pattern: PERCENT, decode: decodePercent },
  // A form, where a space is a plus.
  {
    pattern: new RegExp(`\\+|${PERCENT.source}`, 'gi'),
    decode: (sequence) => (sequence === '+' ? ' ' : decodePercent(sequence)),
  },
];

const HEX = '(?:3\\d|[46][1-9a-f]|[57][\\da])';
const DECIMAL = '(?:4[89]|5[0-7]|6[5-9]|[78]\\d|9[07-9]|1[01]\\d|12[0-2])';

/** Finds an escaped letter or digit of ASCII, also one whose escape is escaped in turn. Few servers write any. */
export const ESCAPED_ALPHANUMERIC = new RegExp(
  `(?:%(?:25)*|u00|(?:\\\\|%5c|%255c)x)${HEX}|(?:#|%(?:25)*23)(?:x0*${HEX}|0*${DECIMAL})(?![\\da-f])`,
  'i',
);
