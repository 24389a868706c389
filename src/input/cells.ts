import { CsvError, type Options, parse } from 'csv-parse/sync';

/** Neither stands outside quotes in a record, so the second can be the delimiter of a record that is one cell. */
const [RECORD_END, NO_DELIMITER] = ['\r', '\n'];

/**
 * One record's cells, as RFC 4180 has them, or else as people type them. Undefined if a quote is left open or text
 * follows it. An empty delimiter gives one cell. `padded` drops the spaces around unquoted cells.
 */
export function splitCells(record: string, delimiter: string, padded = false): string[] | undefined {
  const divider = delimiter || NO_DELIMITER;
  const cells = sliceCells(record, divider, padded) ?? parseCells(record, { delimiter: divider, trim: padded });
  if (cells) return cells;
  // Spaces may stand around a quoted cell, and a quote inside an unquoted one is text.
  const isSpaced = record.split(divider).some((piece) => /^ +"|" +$/.test(piece));
  const typed = parseCells(record, { delimiter: divider, trim: padded || isSpaced, relax_quotes: true });
  // A cell with text after its closing quote comes out with its opening one.
  return typed?.some((cell) => cell.startsWith('"')) ? undefined : typed;
}

/**
 * The short cut for a record as a program writes it, with quotes only around whole cells. Each record is read three
 * times, and parsing them all would take a fifth of a fast run.
 */
function sliceCells(record: string, delimiter: string, padded: boolean): string[] | undefined {
  const cells: string[] = [];
  for (let start = 0, end = 0; start <= record.length; start = end + 1) {
    const quote = record[start] === '"' ? closingQuote(record, start) : undefined;
    end = record.indexOf(delimiter, quote ?? start);
    if (end < 0) end = record.length;
    const cell = record.slice(start, end);
    if (quote === end - 1) cells.push(cell.slice(1, -1).replaceAll('""', '"'));
    else if (cell.includes('"')) return undefined;
    else cells.push(padded ? cell.trim() : cell);
  }
  return cells;
}

function closingQuote(record: string, opening: number): number | undefined {
  let at = record.indexOf('"', opening + 1);
  while (at >= 0 && record[at + 1] === '"') at = record.indexOf('"', at + 2);
  return at < 0 ? undefined : at;
}

function parseCells(record: string, options: Options): string[] | undefined {
  try {
    return parse(record, { ...options, record_delimiter: RECORD_END, skip_empty_lines: true })[0];
  } catch (error) {
    if (error instanceof CsvError) return undefined;
    throw error;
  }
}
