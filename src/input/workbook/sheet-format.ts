import { RatebatchError } from '../../errors.js';
import { csvLine } from '../../text/spreadsheet.js';
import { counted } from '../../text/units.js';
import { findHeader, HEAD_BYTES, HEAD_ROWS, type HeadRow, refuseMissing, repeatedHeader } from '../header.js';
import { ndjsonFormat } from '../json-rows.js';
import { lineAt } from '../lines.js';
import { quoted } from '../missing-columns.js';
import { LINES, readRecords } from '../records.js';
import { type Format, linesFrame, type Row, Shape } from '../row.js';
import type { TextSource } from '../source.js';
import type { SheetCell } from './sheet.js';

/** What is known of a sheet beside its rows. */
export interface SpooledSheet {
  readonly fileName: string;
  readonly name: string;
  readonly width: number;
  readonly hiddenRows: readonly number[];
  /** A sentence that names the other sheets with data, if the user chose none. */
  readonly otherSheets: string | undefined;
  readonly warnings: readonly string[];
}

/** The rows that `SheetWriter` spooled, under their header. An excerpt is CSV. */
export function sheetFormat(
  source: TextSource,
  sheet: SpooledSheet,
  needs: readonly string[] | undefined,
  allowEmpty: boolean,
): Format {
  const { width, otherSheets } = sheet;
  const advice = otherSheets === undefined ? '' : ` ${otherSheets}`;
  const header = findHeader([headRows(source, width)], needs);
  if (!header) {
    if (allowEmpty) return { ...ndjsonFormat(source), warnings: () => (otherSheets ? [otherSheets] : []) };
    throw new RatebatchError(`The sheet ${quoted(sheet.name)} of ${sheet.fileName} is empty.${advice}`);
  }
  refuseMissing(header, advice);
  const shape = new Shape(header.cells.map((name) => name.trim()));

  function parse(text: string, _position: number, wasWhole: boolean): Row {
    const stored: SheetCell[] = JSON.parse(text);
    const row = { shape, cells: textsOf(stored, width), json: undefined, fault: undefined };
    if (stored.every((cell) => typeof cell === 'string')) {
      return (wasWhole ? undefined : repeatedHeader(row.cells, shape)) ?? row;
    }
    const cellFaults = new Map(stored.flatMap((cell, at) => (typeof cell === 'string' ? [] : [[at, cell[1]]])));
    return { ...row, cellFaults };
  }

  const headerLine = lineAt(source, header.end);
  const hiddenCount = sheet.hiddenRows.filter((row) => row > headerLine).length;
  const warnings = [
    otherSheets,
    header.linesAbove > 0 && `Passed over ${counted(header.linesAbove, 'row')} above the header.`,
    hiddenCount > 0 &&
      `The sheet has ${counted(hiddenCount, 'hidden row')}, and hidden rows are sent like any other. ` +
        'To leave rows out, delete them or use --where.',
    ...sheet.warnings,
  ].filter((warning) => typeof warning === 'string');
  const write = (cells: readonly string[]): string => csvLine(cells, ',').replace(/\r\n$/, '');

  return {
    kind: 'sheet',
    extension: 'csv',
    delimiter: ',',
    shape,
    frame: linesFrame([write(shape.names)], '\r\n', true),
    records: () => readRecords(source, LINES, header.end),
    parse,
    write: (row) => write(row.cells),
    warnings: () => [...warnings],
  };
}

function headRows(source: TextSource, width: number): HeadRow[] {
  const rows: HeadRow[] = [];
  for (const { position, length, text = '[]' } of readRecords(source, LINES, 0)) {
    const row = { text: '', end: position + length, cells: textsOf(JSON.parse(text), width), delimiter: '' };
    if (rows.push(row) === HEAD_ROWS || row.end > HEAD_BYTES) break;
  }
  return rows;
}

function textsOf(stored: readonly SheetCell[], width: number): string[] {
  const texts = stored.map((cell) => (typeof cell === 'string' ? cell : cell[0]));
  while (texts.length < width) texts.push('');
  return texts;
}
