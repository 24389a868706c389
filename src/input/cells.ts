import { CsvError, type Options, Parser } from 'csv-parse';
import { parse } from 'csv-parse/sync';

/** Neither stands outside quotes in a record, so the second can be the delimiter of a record that is one cell. */
const [RECORD_END, NO_DELIMITER] = ['\r', '\n'];
/** A parser looks a few bytes ahead before it lets a record go. */
const FLUSH = RECORD_END.repeat(4);

/** Gives each record back at once. As a stream, it would queue an event for each of a million. */
class RecordParser extends Parser {
  #cells: string[] | undefined;

  cellsOf(record: string): string[] | undefined {
    this.#cells = undefined;
    this.write(record + FLUSH);
    return this.#cells;
  }

  override push(cells: string[]): boolean {
    this.#cells = cells;
    return true;
  }
}

/** One for each delimiter. Making a parser takes several times as long as reading a record with it. */
const strictParsers = new Map<string, RecordParser>();

/**
 * One record's cells, as RFC 4180 has them, or else as people type them. Undefined if a quote is left open or text
 * follows it. An empty delimiter gives one cell. `padded` drops the spaces around unquoted cells.
 */
export function splitCells(record: string, delimiter: string, padded = false): string[] | undefined {
  const divider = delimiter || NO_DELIMITER;
  if (!record.includes('"')) return padded ? record.split(divider).map((cell) => cell.trim()) : record.split(divider);
  return readStrictly(record, divider, padded) ?? readAsTyped(record, divider, padded);
}

function optionsFor(delimiter: string, trim: boolean): Options {
  return { delimiter, trim, record_delimiter: RECORD_END, skip_empty_lines: true, relax_column_count: true };
}

function readStrictly(record: string, delimiter: string, padded: boolean): string[] | undefined {
  const key = padded ? `${delimiter} ` : delimiter;
  // An error shows as a record that does not come out, and leaves the parser of no more use.
  const parser = strictParsers.get(key) ?? new RecordParser(optionsFor(delimiter, padded)).on('error', () => {});
  const cells = parser.cellsOf(record);
  if (cells) strictParsers.set(key, parser);
  else strictParsers.delete(key);
  return cells;
}

/** Spaces may stand around a quoted cell, and a quote inside an unquoted one is text. */
function readAsTyped(record: string, delimiter: string, padded: boolean): string[] | undefined {
  const isSpaced = record.split(delimiter).some((piece) => /^ +"|" +$/.test(piece));
  try {
    const [cells] = parse(record, { ...optionsFor(delimiter, padded || isSpaced), relax_quotes: true });
    // A cell with text after its closing quote comes out with its opening one.
    return cells?.some((cell) => cell.startsWith('"')) ? undefined : cells;
  } catch (error) {
    if (error instanceof CsvError) return undefined;
    throw error;
  }
}
