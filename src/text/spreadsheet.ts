/** Excel takes a CSV file for UTF-8 only when it begins with this. */
export const BYTE_ORDER_MARK = '\ufeff';

/** Excel spills a longer cell into the rows below. */
const MAX_CELL_LENGTH = 32_767;
const CUT_NOTE = ' [cut: results.ndjson has it all]';
/** What OWASP lists as starting a formula, with the full-width signs that East Asian versions accept. */
const FORMULA = /^(?:\s*[=+\-@＝＋－＠]|[\t\r])/;
const PLAIN_NUMBER = /^[+-]?(?:\d[\d.,]*|\.\d+)(?:[eE][+-]?\d+)?$/;
/** A spreadsheet may split at another delimiter than ours, and an unquoted cell would then start a formula. */
const NEEDS_QUOTES = /[",;\t\r\n]/;

/** Most cells are neither, which one pattern tells in half the time. */
const NEEDS_CARE = new RegExp(`${FORMULA.source}|${NEEDS_QUOTES.source}`);

/** A line of CSV in which every cell is text or a number, and none a formula. */
export function csvLine(cells: readonly string[], delimiter: string): string {
  let line = '';
  for (let at = 0; at < cells.length; at++) line += (at > 0 ? delimiter : '') + csvCell(cells[at] ?? '');
  return `${line}\r\n`;
}

function csvCell(cell: string): string {
  if (cell.length <= MAX_CELL_LENGTH && !NEEDS_CARE.test(cell)) return cell;
  let text = FORMULA.test(cell) && !PLAIN_NUMBER.test(cell) ? `'${cell}` : cell;
  if (text.length > MAX_CELL_LENGTH) text = text.slice(0, MAX_CELL_LENGTH - CUT_NOTE.length) + CUT_NOTE;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
