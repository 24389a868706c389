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
  trim: { keepsType: true, make: () => (text) => text.trim() },
  lower: { make: () => (text) => text.toLowerCase() },
  upper: { make: () => (text) => text.toUpperCase() },
  default: {
    takes: ['TEXT'],
    colonsIn: 'TEXT',
    keepsType: true,
    make:
      ([fallback = '']) =>
      (text) =>
        isBlank(text) ? fallback : text,
  },
  replace: {
    takes: ['OLD', 'NEW'],
    mends: true,
    make([old = '', replacement = '']) {
      if (old === '') throw new RatebatchError('gives |replace nothing to look for. For a blank, use |default:TEXT.');
      return (text) => text.replaceAll(old, () => replacement);
    },
  },
  split: { takes: ['SEP'], colonsIn: 'SEP', splits: true },
  lookup: {
    takes: ['FILE', 'KEY', 'VALUE'],
    colonsIn: 'FILE',
    skipsBlank: true,
    mends: true,
    fetches: true,
    make: ([file = '', key = '', value = ''], { tables, folder }) => tables.finder(folder, file, key, value),
  },
  date: {
    takes: ['PATTERN'],
    colonsIn: 'PATTERN',
    skipsBlank: true,
    make: ([pattern = ''], { isWorkbook }) => dateReader(pattern, isWorkbook),
  },
  'decimal-comma': { skipsBlank: true, make: () => withDecimalPoint },
  xml: { make: () => escapedForXml },
  base64: { make: () => (text) => Buffer.from(text).toString('base64'), ofBytes: (bytes) => bytes.toString('base64') },
  file: {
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
  name: { make: () => safeFileName },
  number: { type: asNumber },
  bool: { type: asBool },
  json: { type: asJson },
  omit: { places: ['text', 'json', 'json-name'], ifBlank: 'omit' },
  null: { places: ['json'], ifBlank: 'null' },
  prune: { places: ['text', 'json'], ifBlank: 'prune' },
  raw: { places: ['text', 'path'], raw: true },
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
