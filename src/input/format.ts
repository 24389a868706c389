import { extname } from 'node:path';
import { RatebatchError } from '../errors.js';
import { delimitedFormat, urlListFormat } from './delimited.js';
import { DELIMITERS, findHeader, HEADER_ROWS } from './header.js';
import { missingColumns } from './missing-columns.js';
import { ndjsonFormat } from './ndjson.js';
import { notUtf8, readRecords, unclosedQuote } from './records.js';
import { columnKey, type Format } from './row.js';
import type { Source } from './source.js';

export interface FormatOptions {
  readonly inputFormat?: string;
  readonly delimiter?: string;
}

const HEAD_BYTES = 2 ** 20;
const FORMATS = ['csv', 'tsv', 'ndjson', 'urls'];
const DELIMITER_NAMES = new Map([
  ['tab', '\t'],
  ['\\t', '\t'],
  ['comma', ','],
  ['semicolon', ';'],
  ['bar', '|'],
  ['pipe', '|'],
]);

/** Decided by the flags, or else by the content: a file's extension is often wrong, and standard input has none. */
export function chooseFormat(source: Source, path: string, options: FormatOptions, needs: readonly string[]): Format {
  const named = formatNamed(options.inputFormat);
  const delimiter = delimiterNamed(options.delimiter);
  if (delimiter !== undefined && (named === 'ndjson' || named === 'urls')) {
    throw new RatebatchError(`--delimiter does not apply to --input-format ${named}. Leave one of them out.`);
  }
  const head = source.read(0, HEAD_BYTES);
  const text = head.toString('utf8', source.start).trimStart();
  if (text === '' && head.length === source.size) throw new RatebatchError(`${path} is empty.`);
  // UTF-16 without a mark is valid UTF-8, with a zero beside each letter.
  if (text.slice(0, 8).includes('\0')) throw notUtf8(source, 0);

  const isUnstated = named === undefined && delimiter === undefined;
  const looksLikeJson = /^(\{|\[\s*[[{"\]])/.test(text) || /^\.(ndjson|jsonl)$/i.test(extname(path));
  if (named === 'ndjson' || (isUnstated && looksLikeJson)) {
    refuseWholeJson(text, path);
    return ndjsonFormat(source.start);
  }
  const otherNeeds = needs.filter((name) => columnKey(name) !== 'url');
  if (named === 'urls' || (isUnstated && otherNeeds.length === 0 && isUrlList(text))) {
    if (otherNeeds.length > 0) throw new RatebatchError(missingColumns(otherNeeds, ['url']));
    return urlListFormat(source.start);
  }
  return tableFormat(source, head, delimiter ?? (named === 'tsv' ? '\t' : undefined), needs);
}

function tableFormat(source: Source, head: Buffer, delimiter: string | undefined, needs: readonly string[]): Format {
  // Excel obeys a first line like `sep=;`, so exports meant for it carry one.
  const [sepLine = '', sep] =
    /^"?sep=([\t!#-~])"?(?=[,;\t]*[\r\n])/i.exec(head.toString('utf8', source.start, 32)) ?? [];
  const stated = delimiter ?? sep;
  const start = source.start + sepLine.length;
  const header = findHeader(head, start, stated === undefined ? DELIMITERS : [stated], needs);
  if (!header)
    throw head.includes('"')
      ? unclosedQuote(source, start)
      : new RatebatchError('The input has no header and no rows.');
  if (header.end === HEAD_BYTES)
    throw new RatebatchError("The header does not end within the input's first MiB. Check that it is a table.");
  // Bytes in another encoding would also explain a name that is not found.
  for (const { position, length } of readRecords(source, start, { quoting: false, delimiter: '' })) {
    if (position + length >= header.end) break;
  }
  if (header.missing.length > 0) {
    throw new RatebatchError(
      `${missingColumns(header.missing, header.cells)} The header must be among the first ${HEADER_ROWS} rows.`,
    );
  }
  const format = delimitedFormat(header);
  return sepLine ? { ...format, heading: [sepLine, ...format.heading] } : format;
}

function isUrlList(text: string): boolean {
  const lines = text.split(/[\r\n]+/, 1000).filter((line) => !/^\s*(#|$)/.test(line));
  if (!/^\s*"?(https?:\/)?\//i.test(lines[0] ?? '')) return false;
  // The URL may be a title above a header, and a method beside it shows a table that has lost its header.
  const tableCell = /(^|[,;|\t])\s*"?(url|get|post|put|patch|delete)"?\s*([,;|\t]|$)/i;
  return !lines.slice(0, HEADER_ROWS).some((line) => !line.includes('?') && tableCell.test(line));
}

function refuseWholeJson(text: string, path: string): void {
  if (text.startsWith('[')) {
    throw new RatebatchError(`${path} is a JSON array. Write one object on each line (NDJSON), as jq -c '.[]' does.`);
  }
  if (/^\{[ \t]*[\r\n]/.test(text)) {
    throw new RatebatchError(
      `${path} is JSON spread over lines. Write one object on each line (NDJSON), as jq -c . does.`,
    );
  }
}

function formatNamed(given: string | undefined): string | undefined {
  const name = given?.trim().toLowerCase().replace('jsonl', 'ndjson');
  if (name === undefined || FORMATS.includes(name)) return name;
  throw new RatebatchError(`--input-format "${given}" is not known. Use ${FORMATS.join(', ')}.`);
}

function delimiterNamed(given: string | undefined): string | undefined {
  if (given === undefined) return undefined;
  const delimiter = DELIMITER_NAMES.get(given.toLowerCase()) ?? given;
  if (Buffer.byteLength(delimiter) === 1 && /[^\r\n "a-z\d]/i.test(delimiter)) return delimiter;
  throw new RatebatchError(`--delimiter "${given}" cannot divide cells. Give one ASCII sign, such as ";", or "tab".`);
}
