import { RatebatchError } from '../../errors.js';
import { isBlank } from '../../input/row.js';
import { safeFileName } from '../files/file-names.js';
import type { LocalFiles } from '../files/local-files.js';
import { RowFault } from '../row-fault.js';
import { dateReader } from './date.js';
import type { LookupTables } from './lookup.js';
import { asBool, asJson, asNumber, withDecimalPoint } from './values.js';

/** Where a placeholder stands, as far as that decides which filters have a meaning. */
export type FilterPlace = 'text' | 'path' | 'json' | 'json-name';

/** What filters need from the job. */
export interface FilterContext {
  /** What a typed path is relative to. */
  readonly folder: string;
  readonly inputFolder: string;
  readonly files: LocalFiles;
  readonly tables: LookupTables;
  isWorkbook(): boolean;
}

/** `label` names the value in a `RowFault`. */
export type Transform = (text: string, label: string) => string | Buffer;

/** A filter has one of `make`, `type`, `ifBlank`, `splits` and `raw`. */
export interface Filter {
  /** What it gives. */
  readonly help: string;
  /** The names of what follows it, each after a colon. */
  readonly takes?: readonly string[];
  /** Which of those may hold a colon that is not escaped. */
  readonly colonsIn?: string;
  /** Where it may stand. By default anywhere. */
  readonly places?: readonly FilterPlace[];
  /** Makes what turns one value into another. A `RatebatchError` from it follows the placeholder in the message. */
  readonly make?: (given: readonly string[], context: FilterContext) => Transform;
  /** For the content of a file, which any other filter takes as UTF-8 text. */
  readonly ofBytes?: (bytes: Buffer) => string;
  /** It leaves a blank as it is. */
  readonly skipsBlank?: true;
  /** An NDJSON value that it does not change keeps its type. */
  readonly keepsType?: true;
  /** It can mend a suspect cell, so what comes of it is judged and not the cell. */
  readonly mends?: true;
  /** The cell only names a value that comes from elsewhere. */
  readonly fetches?: true;
  /** Gives the JSON text of a filled value. */
  readonly type?: (text: string, label: string) => string;
  readonly ifBlank?: 'omit' | 'null' | 'prune';
  readonly splits?: true;
  readonly raw?: true;
}

/** The content is held in memory, and several times over once it is encoded. */
const MAX_FILE_BYTES = 64 * 2 ** 20;

export const FILTERS: Readonly<Record<string, Filter>> = {
  trim: { help: 'the text without outer spaces', keepsType: true, make: () => (text) => text.trim() },
  lower: { help: 'in lower case', make: () => (text) => text.toLowerCase() },
  upper: { help: 'in upper case', make: () => (text) => text.toUpperCase() },
  default: {
    help: 'that text for a blank',
    takes: ['TEXT'],
    colonsIn: 'TEXT',
    keepsType: true,
    make:
      ([fallback = '']) =>
      (text) =>
        isBlank(text) ? fallback : text,
  },
  replace: {
    help: 'every OLD as NEW; a backslash escapes : | and }',
    takes: ['OLD', 'NEW'],
    mends: true,
    make([old = '', replacement = '']) {
      if (old === '') throw new RatebatchError('gives |replace nothing to look for. For a blank, use |default:TEXT.');
      return (text) => text.replaceAll(old, () => replacement);
    },
  },
  split: {
    help: 'a JSON list of the parts; later filters apply to each',
    takes: ['SEP'],
    colonsIn: 'SEP',
    splits: true,
  },
  lookup: {
    help: 'the VALUE of the row of FILE whose KEY is the cell',
    takes: ['FILE', 'KEY', 'VALUE'],
    colonsIn: 'FILE',
    skipsBlank: true,
    mends: true,
    fetches: true,
    make: ([file = '', key = '', value = ''], { tables, folder }) => tables.finder(folder, file, key, value),
  },
  date: {
    help: 'a date typed like DD/MM/YYYY, as ISO 8601',
    takes: ['PATTERN'],
    colonsIn: 'PATTERN',
    skipsBlank: true,
    make: ([pattern = ''], { isWorkbook }) => dateReader(pattern, isWorkbook),
  },
  'decimal-comma': { help: '1.234,50 as 1234.50', skipsBlank: true, make: () => withDecimalPoint },
  xml: { help: 'escaped for XML', make: () => escapedForXml },
  base64: {
    help: 'encoded as Base64',
    make: () => (text) => Buffer.from(text).toString('base64'),
    ofBytes: (bytes) => bytes.toString('base64'),
  },
  file: {
    help: 'the content of the file that the cell names',
    skipsBlank: true,
    fetches: true,
    make:
      (_, { files, inputFolder }) =>
      (name, label) => {
        const file = files.inside(inputFolder, name.trim(), label);
        if (file.sizeBytes <= MAX_FILE_BYTES) return file.bytes();
        throw new RowFault(
          'too-large',
          `${label} names a file of over 64 MiB. Send it with -F or -T, which stream it.`,
        );
      },
  },
  name: { help: 'the last segment of a URL or path, safe as a file name', make: () => safeFileName },
  number: { help: 'a JSON number, in place of a string', type: asNumber },
  bool: { help: 'true or false, from such words as yes and no', type: asBool },
  json: { help: 'the cell read as JSON', type: asJson },
  omit: { help: 'leave a blank out', places: ['text', 'json', 'json-name'], ifBlank: 'omit' },
  null: { help: 'null for a blank', places: ['json'], ifBlank: 'null' },
  prune: {
    help: 'like omit, and drop the objects and lists that it empties',
    places: ['text', 'json'],
    ifBlank: 'prune',
  },
  raw: { help: 'no escaping in a URL or form', places: ['text', 'path'], raw: true },
};

const XML_ESCAPES: Readonly<Record<string, string>> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&apos;',
};

function escapedForXml(text: string, label: string): string {
  if (/[^\t\n\r -\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u.test(text)) {
    throw new RowFault('bad-value', `${label} holds a control character, which XML cannot carry. Remove it.`);
  }
  return text.replace(/[&<>"']/g, (sign) => XML_ESCAPES[sign] ?? sign);
}
