import { isUtf8 } from 'node:buffer';
import { extname } from 'node:path';
import { UserError } from '../user-error.js';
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
  const head = source.read(0, HEAD_BYTES);
  const text = head.toString('utf8', source.start).trimStart();
  if (text === '' && head.length === source.size) throw new UserError(`${path} is empty.`);
  // UTF-16 without a mark is valid UTF-8, with a zero beside each letter.
  if (text.slice(0, 8).includes('\0')) throw notUtf8(source, 0);

  const isOpen = named === undefined && delimiter === undefined;
  if (delimiter !== undefined && (named === 'ndjson' || named === 'urls')) {
    throw new UserError(`--delimiter does not apply to --input-format ${named}. Leave one of them out.`);
  }
  if (
    named === 'ndjson' ||
    (isOpen && (/^(\{|\[\s*[[{"\]])/.test(text) || /^\.(ndjson|jsonl)$/i.test(extname(path))))
  ) {
    refuseWholeJson(text, path);
    return ndjsonFormat(source.start);
  }
  const needsOnlyUrl = needs.filter((name) => columnKey(name) !== 'url');
  if (named === 'urls') {
    if (needsOnlyUrl.length > 0) throw new UserError(missingColumns(needsOnlyUrl, ['url']));
    return urlListFormat(source.start);
  }

  // Excel obeys a first line like `sep=;`, so exports meant for it carry one.
  const [sepLine = '', sep] =
    /^"?sep=([\t!#-~])"?(?=[,;\t]*[\r\n])/i.exec(head.toString('utf8', source.start, 32)) ?? [];
  const stated = delimiter ?? (named === 'tsv' ? '\t' : sep);
  const start = source.start + sepLine.length;
  const header = findHeader(head, start, stated === undefined ? DELIMITERS : [stated], needs);
  const isWhole = header?.missing.length === 0;
  if (isOpen && needsOnlyUrl.length === 0 && (!isWhole || needs.length === 0) && beginsWithUrl(text)) {
    return urlListFormat(source.start);
  }
  if (header && isWhole && isUtf8(head.subarray(0, header.end))) {
    const format = delimitedFormat(header);
    return sepLine ? { ...format, heading: [sepLine, ...format.heading] } : format;
  }

  // Bytes in another encoding would explain a name that is not found, so they are looked for first.
  for (const { position } of readRecords(source, start, { quoting: false, delimiter: '' }))
    if (position > HEAD_BYTES) break;
  if (!header)
    throw text.includes('"') ? unclosedQuote(source, start) : new UserError(`${path} has no header and no rows.`);
  const hint = header.missing.includes('url') ? ' Name the column of URLs "url", or build them with --url.' : '';
  const found = likeliestNames(head, start, stated, header.missing.length < needs.length ? header.cells : undefined);
  throw new UserError(
    `${missingColumns(header.missing, found)}${hint} The header must be among the first ${HEADER_ROWS} rows.`,
  );
}

/** With no needed column to go by, the header is likeliest the first of the widest rows. */
function likeliestNames(
  head: Buffer,
  start: number,
  stated: string | undefined,
  known: readonly string[] | undefined,
): readonly string[] {
  if (known) return known;
  const filled = (cells: readonly string[]): number => cells.filter(Boolean).length;
  const rows = (stated === undefined ? DELIMITERS : [stated]).flatMap((delimiter) => {
    const first = findHeader(head, start, [delimiter], []);
    if (!first) return [];
    const all = [first.cells, ...first.sample];
    const lastWidth = all.at(-1)?.length;
    return all.filter(
      (cells, index) =>
        index === 0 || (filled(first.cells) === 1 && cells.length === lastWidth && !cells.some(looksLikeData)),
    );
  });
  return rows.sort((a, b) => filled(b) - filled(a))[0] ?? [];
}

function looksLikeData(cell: string): boolean {
  return /^\s*$|\d{2}|[@/]/.test(cell);
}

function beginsWithUrl(text: string): boolean {
  const [line = ''] = /^[ \t]*[^#\s].*/m.exec(text) ?? [];
  // A method beside the URL shows a table that has lost its header.
  return /^\s*"?(https?:\/)?\//i.test(line) && !/[,;|\t]\s*(GET|POST|PUT|PATCH|DELETE)\b/i.test(line);
}

function refuseWholeJson(text: string, path: string): void {
  if (/^\[/.test(text)) {
    throw new UserError(`${path} is a JSON array. Write one object on each line (NDJSON), as jq -c '.[]' does.`);
  }
  if (/^\{[ \t]*[\r\n]/.test(text)) {
    throw new UserError(`${path} is JSON spread over lines. Write one object on each line (NDJSON), as jq -c . does.`);
  }
}

function formatNamed(given: string | undefined): string | undefined {
  const name = given?.trim().toLowerCase().replace('jsonl', 'ndjson');
  if (name === undefined || FORMATS.includes(name)) return name;
  throw new UserError(`--input-format "${given}" is not known. Use ${FORMATS.join(', ')}.`);
}

function delimiterNamed(given: string | undefined): string | undefined {
  if (given === undefined) return undefined;
  const delimiter = DELIMITER_NAMES.get(given.toLowerCase()) ?? given;
  if (Buffer.byteLength(delimiter) === 1 && /[^\r\n "a-z\d]/i.test(delimiter)) return delimiter;
  throw new UserError(`--delimiter "${given}" cannot divide cells. Give one ASCII sign, such as ";", or "tab".`);
}
