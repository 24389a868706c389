import { counted } from '../text/units.js';
import { splitCells } from './cells.js';
import type { Header } from './header.js';
import { brokenRow, columnKey, type Format, isBlank, type Row, Shape } from './row.js';

const TOTAL = /^\s*(?:grand |sub)?totals?:?\s*$/i;
export const BAD_QUOTE = 'bad-quote';
const BAD_QUOTE_MESSAGE =
  'a cell has text after its closing quote. Put the whole cell in quotes, and double each quote inside it ("").';

/** CSV or TSV under its header. */
export function delimitedFormat(header: Header): Format {
  const { delimiter, text: headerText, sample } = header;
  const shape = new Shape(header.cells.map((name) => name.trim()));
  const width = shape.names.length;
  const namedWidth = shape.keys.findLastIndex((key) => key !== '') + 1;
  // Only a habit of the whole file is layout. In one row, an extra space is data and an extra cell may be a shifted one.
  const [, ...laterNames] = headerText.split(delimiter);
  const padded = namedWidth > 1 && laterNames.every((name) => name === '' || name.startsWith(' '));
  const hasTrailingDelimiters = sample.every((cells) => cells.length > width);
  let hasUnsplitDelimiter = false;
  let hasTotal = false;

  function parse(text: string): Row | undefined {
    const cells = splitCells(text, delimiter, padded);
    if (!cells) return brokenRow(shape, BAD_QUOTE, BAD_QUOTE_MESSAGE);
    if (cells.every(isBlank)) return undefined;
    if (!delimiter && cells[0] === text && /[,;\t]/.test(text)) hasUnsplitDelimiter = true;
    if (TOTAL.test(cells[0] ?? '')) hasTotal = true;
    if (cells.length !== width) {
      const fits =
        cells.length < width ? cells.length >= namedWidth : cells.slice(width).every(isBlank) && hasTrailingDelimiters;
      if (!fits) return brokenRow(shape, 'wrong-cell-count', wrongCount(cells.length, width, delimiter), cells);
      while (cells.length < width) cells.push('');
      cells.length = width;
    }
    if (repeatsHeader(cells, shape)) {
      return brokenRow(
        shape,
        'repeated-header',
        'it repeats the header, as where two files are joined. Remove it.',
        cells,
      );
    }
    return { shape, cells, json: undefined, fault: undefined };
  }

  function warnings(): string[] {
    const found: string[] = [];
    if (header.linesAbove > 0) found.push(`Passed over ${counted(header.linesAbove, 'line')} above the header.`);
    if (hasUnsplitDelimiter) {
      found.push(
        'The header names one column, so commas, semicolons and tabs are part of its values. If they divide cells, name each column.',
      );
    }
    if (hasTotal)
      found.push(
        'A row begins with "Total", and counts as a request like any other. If it sums up the sheet, remove it.',
      );
    return found;
  }

  return {
    extension: delimiter === '\t' ? 'tsv' : 'csv',
    quoting: true,
    delimiter,
    shape,
    heading: [headerText],
    dataStart: header.end,
    parse,
    warnings,
  };
}

function wrongCount(count: number, width: number, delimiter: string): string {
  const shown = delimiter === '\t' ? 'a tab' : `"${delimiter}"`;
  const fix =
    count > width
      ? `Put quotes around a cell that holds ${shown}, or remove the extra cell`
      : 'Add the missing cells, even if blank';
  return `it has ${counted(count, 'cell')} where the header has ${width}. ${fix}.`;
}

function repeatsHeader(cells: readonly string[], shape: Shape): boolean {
  // In a single column, a value may well equal its name.
  if (cells.length === 1) return false;
  const lengthsAgree = cells.every((cell, index) => cell.trim().length === shape.names[index]?.length);
  return lengthsAgree && cells.every((cell, index) => columnKey(cell) === shape.keys[index]);
}

/** A URL on each line, with no header. A line that begins with `#` is a comment. */
export function urlListFormat(dataStart: number): Format {
  const shape = new Shape(['url']);

  function parse(text: string): Row | undefined {
    // A spreadsheet quotes a URL that holds a comma.
    const cells = splitCells(text, '', true);
    if (!cells) return brokenRow(shape, BAD_QUOTE, BAD_QUOTE_MESSAGE);
    if (cells.every((cell) => isBlank(cell) || cell.startsWith('#'))) return undefined;
    return { shape, cells, json: undefined, fault: undefined };
  }

  return { extension: 'txt', quoting: false, delimiter: '', shape, heading: [], dataStart, parse, warnings: () => [] };
}
