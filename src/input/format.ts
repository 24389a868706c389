import { extname } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { Bytes } from './bytes.js';
import { tableFormat, urlListFormat } from './delimited.js';
import { HEAD_BYTES, HEADER_ROWS } from './header.js';
import { jsonArrayFormat, ndjsonFormat } from './json-rows.js';
import { missingColumns } from './missing-columns.js';
import { notUtf8Error } from './records.js';
import { columnKey, type Format } from './row.js';
import type { TextSource } from './source.js';

export interface FormatOptions {
  readonly inputFormat?: string;
  readonly delimiter?: string;
  readonly sheet?: string;
  readonly allowEmpty?: boolean;
}

const FORMATS = ['csv', 'tsv', 'ndjson', 'json', 'urls', 'xlsx'];
const DELIMITER_NAMES = new Map([
  ['tab', '\t'],
  ['\\t', '\t'],
  ['comma', ','],
  ['semicolon', ';'],
  ['bar', '|'],
  ['pipe', '|'],
]);
const JSON_START = /^(\{|\[\s*([[{"\]]|-?[\d.]+\s*,))/;
const LEADING_COMMENTS = /^((\/\/ |#|\/\*).*[\r\n]\s*){1,20}/;
/** A zip archive, as an .xlsx or .ods is, or a compound file, as an .xls or an encrypted workbook is. */
const WORKBOOK_SIGNATURE = /^(504b0304|504b0506|d0cf11e0)/;

/** Whether the file is a workbook and not text. One that is neither, or that the options do not fit, is refused. */
export function isWorkbook(file: Bytes, name: string, options: FormatOptions): boolean {
  const first = file.read(0, 512);
  const signature = first.toString('hex', 0, 4);
  const named = formatNamed(options.inputFormat);
  if (WORKBOOK_SIGNATURE.test(signature)) {
    if (named !== undefined && named !== 'xlsx') throw misfit('inputFormat', `${name} is a workbook`, '--input-format');
    if (options.delimiter !== undefined) throw misfit('delimiter', `${name} is a workbook`, '--delimiter');
    return true;
  }
  if (signature.startsWith('1f8b')) throw new RatebatchError(`${name} is compressed with gzip. Unpack it first.`);
  // Many web applications export a page of HTML, or plain CSV, under a workbook's name.
  const isMarkupOrBinary = /^\s*<|\0/.test(first.toString().replace(/^\ufeff/, '')) && !/^(fffe|feff)/.test(signature);
  if (named === 'xlsx' || (isMarkupOrBinary && /^\.(xls[xmb]?|ods)$/i.test(extname(name)))) {
    throw new RatebatchError(
      `${name} is damaged, or is not a workbook inside. If your spreadsheet program opens it, save it anew as .xlsx.`,
    );
  }
  if (options.sheet !== undefined) throw misfit('sheet', `${name} is not a workbook`, '--sheet');
  return false;
}

function misfit(option: string, reason: string, flag: string): RatebatchError {
  return new RatebatchError(`${reason}, so ${flag} does not apply. Leave it out.`, { option });
}

/** Decided by the flags, or else by the content: a file's extension is often wrong, and standard input has none. */
export function chooseFormat(
  source: TextSource,
  name: string,
  options: FormatOptions,
  needs: readonly string[] | undefined,
): Format {
  const named = formatNamed(options.inputFormat);
  const delimiter = delimiterNamed(options.delimiter);
  if (delimiter !== undefined && named !== undefined && named !== 'csv' && named !== 'tsv') {
    throw new RatebatchError(`--delimiter does not apply to --input-format ${named}. Leave one of them out.`);
  }
  const head = source.read(0, HEAD_BYTES);
  const text = head.toString('utf8', source.start).trimStart();
  if (text === '' && head.length === source.size) {
    if (options.allowEmpty) return ndjsonFormat(source);
    throw new RatebatchError(`${name} is empty. If that is no mistake, add --allow-empty.`);
  }
  // UTF-16 without a mark is valid UTF-8, with a zero beside each letter.
  if (text.slice(0, 8).includes('\0')) throw notUtf8Error(source, 0);
  if (text.startsWith('```')) {
    throw new RatebatchError(`${name} is inside a Markdown fence, as a chat leaves it. Remove the lines of \`\`\`.`);
  }

  const isUnstated = named === undefined && delimiter === undefined;
  const uncommented = text.replace(LEADING_COMMENTS, '');
  const looksLikeJson = JSON_START.test(uncommented) || /^\.(ndjson|jsonl)$/i.test(extname(name));
  if (named === 'ndjson' || named === 'json' || (isUnstated && looksLikeJson)) {
    if (text.startsWith('[')) return jsonArrayFormat(source, name, head.indexOf('['));
    if (uncommented.startsWith('['))
      throw new RatebatchError(`${name} begins with a comment, and JSON has none. Remove it.`);
    if (!/^\{[ \t]*[\r\n]/.test(uncommented)) return ndjsonFormat(source);
    throw new RatebatchError(
      `${name} is a JSON object spread over lines. Give an array of objects, such as jq .data takes out of it, ` +
        'or one object on each line, as jq -c . writes.',
    );
  }
  const otherNeeds = (needs ?? []).filter((need) => columnKey(need) !== 'url');
  if (named === 'urls' || (isUnstated && otherNeeds.length === 0 && isUrlList(text))) {
    if (otherNeeds.length > 0) throw new RatebatchError(missingColumns(otherNeeds, ['url']));
    return urlListFormat(source);
  }
  return tableFormat(source, head, delimiter ?? (named === 'tsv' ? '\t' : undefined), needs);
}

function isUrlList(text: string): boolean {
  const lines = text.split(/[\r\n]+/, 1000).filter((line) => !/^\s*(#|$)/.test(line));
  if (!/^\s*"?(https?:\/)?\//i.test(lines[0] ?? '')) return false;
  // The URL may be a title above a header, and a method beside it shows a table that has lost its header.
  const tableCell = /(^|[,;|\t])\s*"?(url|get|post|put|patch|delete)"?\s*([,;|\t]|$)/i;
  return !lines.slice(0, HEADER_ROWS).some((line) => !line.includes('?') && tableCell.test(line));
}

function formatNamed(given: string | undefined): string | undefined {
  const name = given?.trim().toLowerCase().replace('jsonl', 'ndjson');
  if (name === undefined || FORMATS.includes(name)) return name;
  throw new RatebatchError(`--input-format "${given}" is not known. Use ${FORMATS.join(', ')}.`, {
    option: 'inputFormat',
  });
}

function delimiterNamed(given: string | undefined): string | undefined {
  if (given === undefined) return undefined;
  const delimiter = DELIMITER_NAMES.get(given.toLowerCase()) ?? given;
  if (Buffer.byteLength(delimiter) === 1 && /[^\r\n "a-z\d]/i.test(delimiter)) return delimiter;
  throw new RatebatchError(`--delimiter "${given}" cannot divide cells. Give one ASCII sign, such as ";", or "tab".`, {
    option: 'delimiter',
  });
}
