import { RatebatchError } from '../errors.js';
import { counted } from '../text/units.js';
import { joinCells, splitCells, unwrapText, wasTrimmed } from './cells.js';
import {
  type ChosenHeader,
  findHeader,
  HEAD_BYTES,
  HEAD_ROWS,
  type HeadRow,
  refuseMissing,
  repeatedHeader,
} from './header.js';
import { LINES, lineError, quotedLines, readRecords, UNCLOSED_QUOTE } from './records.js';
import { brokenRow, type Format, isBlank, linesFrame, type Row, Shape } from './row.js';
import type { TextSource } from './source.js';

const DELIMITERS = [',', ';', '\t', '|'];
const CR = 13;
const BAD_QUOTE =
  'a cell has text after its closing quote. Put the whole cell in quotes, and double each quote inside it ("").';
const SWALLOWING_QUOTE =
  'has a cell that begins with a quote ("), which makes the whole rows after it part of that cell. If the quote is ' +
  'text, put the cell in quotes and double it (""). If the cell really holds those lines, save the file as CSV.';

/** CSV or TSV under its header. `head` is the file's beginning. */
export function tableFormat(
  source: TextSource,
  head: Buffer,
  statedDelimiter: string | undefined,
  needs: readonly string[] | undefined,
): Format {
  // Excel obeys a first line like `sep=;`, so exports meant for it carry one.
  const [sepLine, sep] = /^"?sep=([\t!#-~])"?(?=[,;\t]*[\r\n])/i.exec(head.toString('utf8', source.start, 32)) ?? [];
  const header = readHeader(source, head, source.start + (sepLine?.length ?? 0), statedDelimiter ?? sep, needs);
  const { delimiter, sample } = header;
  const shape = new Shape(header.cells.map((name) => name.trim()));
  const width = shape.names.length;
  const namedWidth = shape.keys.findLastIndex((key) => key !== '') + 1;
  // Only a habit of the whole file is layout. In one row, an extra space is data and an extra cell may be a shifted one.
  const [, ...laterNames] = header.text.split(delimiter);
  const padded = namedWidth > 1 && laterNames.every((name) => name === '' || name.startsWith(' '));
  const hasTrailingDelimiters = sample.every((cells) => cells.length > width);
  let hasUnsplitDelimiter = false;

  function parse(text: string, position: number, wasWhole: boolean): Row | undefined {
    const cells = splitCells(text, delimiter, padded);
    const hasQuote = text.includes('"');
    if (hasQuote && !wasWhole) refuseSwallowedRows(text, position, cells);
    if (!cells) return brokenRow(shape, 'bad-quote', BAD_QUOTE);
    if (cells.length !== width && !cells.every(isBlank) && !fitsHeader(cells)) {
      return brokenRow(shape, 'wrong-cell-count', wrongCount(cells.length, width, delimiter), cells);
    }
    if (!wasWhole) {
      if (cells.every(isBlank)) return undefined;
      if (!delimiter && cells[0] === text && /[,;\t]/.test(text)) hasUnsplitDelimiter = true;
    }
    const row = { shape, cells: toWidth(cells), json: undefined, fault: undefined };
    return (wasWhole ? undefined : repeatedHeader(row.cells, shape)) ?? (hasQuote ? withTextUnwrapped(row, text) : row);
  }

  function fitsHeader(cells: readonly string[]): boolean {
    if (cells.length < width) return cells.length >= namedWidth;
    return hasTrailingDelimiters && cells.slice(width).every(isBlank);
  }

  function toWidth(cells: string[]): string[] {
    return cells.length === width ? cells : shape.names.map((_, at) => cells[at] ?? '');
  }

  /** Rows that a stray quote has swallowed could not be counted, so no fault of one row would do. */
  function refuseSwallowedRows(text: string, position: number, cells: readonly string[] | undefined): void {
    if (!/[\r\n]/.test(text)) return;
    if (!cells) throw lineError(source, position, UNCLOSED_QUOTE);
    // Many programs write TSV with no quoting, so its cells may begin and end with quotes by chance.
    if (delimiter !== '\t' || width === 1 || !cells.some((cell) => cell.includes('\t'))) return;
    const wholeRows = text.split(/[\r\n]+/).filter((line) => line.split('\t').length >= Math.max(namedWidth, 2));
    if (wholeRows.length > 1) throw lineError(source, position, SWALLOWING_QUOTE);
  }

  function withTextUnwrapped(row: Row, text: string): Row {
    if (!text.includes('="') && !(text.includes(' ') && / "|" /.test(text))) return row;
    const cells = row.cells.map(unwrapText);
    const former = wasTrimmed(text, delimiter) ? toWidth(splitCells(text, delimiter, true) ?? []) : row.cells;
    return cells.every((cell, at) => cell === former[at]) ? row : { ...row, cells, formerCells: former };
  }

  function warnings(): string[] {
    const found = header.linesAbove > 0 ? [`Passed over ${counted(header.linesAbove, 'line')} above the header.`] : [];
    if (hasUnsplitDelimiter) {
      found.push(
        'The header names one column, so commas, semicolons and tabs are part of its values. If they divide cells, name each column.',
      );
    }
    return found;
  }

  const heading = sepLine ? [sepLine, header.text] : [header.text];
  return {
    kind: 'table',
    extension: delimiter === '\t' ? 'tsv' : 'csv',
    delimiter,
    shape,
    frame: linesFrame(heading, head[header.end] === CR ? '\r\n' : '\n', source.marked),
    records: () => readRecords(source, quotedLines(delimiter), header.end),
    parse,
    write: (row) => joinCells(row.cells, delimiter),
    warnings,
  };
}

function readHeader(
  source: TextSource,
  head: Buffer,
  start: number,
  delimiter: string | undefined,
  needs: readonly string[] | undefined,
): ChosenHeader {
  const readings = (delimiter === undefined ? DELIMITERS : [delimiter]).map((each) => headRows(head, start, each));
  const header = findHeader(readings, needs);
  if (!header) {
    if (head.includes('"')) throw lineError(source, start, UNCLOSED_QUOTE);
    throw new RatebatchError('The input has no header and no rows.');
  }
  if (header.end === HEAD_BYTES) {
    throw new RatebatchError("The header does not end within the input's first MiB. Check that it is a table.");
  }
  // Read for its check of the encoding, which would also explain a name that is not found.
  Array.from(readRecords(source, LINES, start, header.end));
  refuseMissing(header);
  return header.cells.length === 1 && delimiter === undefined ? { ...header, delimiter: '' } : header;
}

function headRows(head: Buffer, start: number, delimiter: string): HeadRow[] {
  const syntax = quotedLines(delimiter);
  const rows: HeadRow[] = [];
  for (let from = start; from < head.length && rows.length < HEAD_ROWS; ) {
    const end = syntax.recordEnd(head, from);
    if (end < 0) break;
    const text = head.toString('utf8', from, end);
    const cells = splitCells(text, delimiter)?.map(unwrapText);
    if (!cells?.every(isBlank)) rows.push({ text, end, cells: cells ?? [], delimiter });
    from = end + 1;
  }
  return rows;
}

function wrongCount(count: number, width: number, delimiter: string): string {
  const shown = delimiter === '\t' ? 'a tab' : `"${delimiter}"`;
  const fix =
    count > width
      ? `Put quotes around a cell that holds ${shown}, or remove the extra cell`
      : 'Add the missing cells, even if blank';
  return `it has ${counted(count, 'cell')} where the header has ${width}. ${fix}.`;
}

/** A URL on each line, with no header. A line that begins with `#` is a comment. */
export function urlListFormat(source: TextSource): Format {
  const shape = new Shape(['url']);

  function parse(text: string): Row | undefined {
    // A spreadsheet quotes a URL that holds a comma.
    const cells = splitCells(text, '', true);
    if (!cells) return brokenRow(shape, 'bad-quote', BAD_QUOTE);
    if (cells.every((cell) => cell.startsWith('#') || isBlank(cell))) return undefined;
    return { shape, cells, json: undefined, fault: undefined };
  }

  return {
    kind: 'urls',
    extension: 'txt',
    delimiter: '',
    shape,
    frame: linesFrame([], '\n', source.marked),
    records: () => readRecords(source, LINES, source.start),
    parse,
    write: (row) => joinCells(row.cells, ''),
    warnings: () => [],
  };
}
