const [SPACE, QUOTE] = [32, 34];
/** Never stands outside quotes in a record, so it can be the delimiter of a record that is one cell. */
const NO_DELIMITER = '\n';

/**
 * One record's cells, as RFC 4180 has them or as people type them: spaces may stand around a quoted cell, and a quote
 * inside an unquoted one is text. Undefined if a quote is left open or text follows it. An empty delimiter gives one
 * cell. `padded` drops the spaces around unquoted cells.
 */
export function splitCells(record: string, delimiter: string, padded = false): string[] | undefined {
  const divider = delimiter || NO_DELIMITER;
  const cells: string[] = [];
  for (let start = 0, end = 0; start <= record.length; start = end + 1) {
    let opening = start;
    while (opening < record.length && isPadding(record, opening, divider, padded)) opening++;
    const isQuoted = opening < record.length && record.charCodeAt(opening) === QUOTE;
    const [quoted, closing] = isQuoted ? readQuoted(record, opening) : ['', start];
    if (closing < 0) return undefined;
    end = record.indexOf(divider, closing);
    if (end < 0) end = record.length;
    if (!isQuoted) cells.push(padded ? record.slice(start, end).trim() : record.slice(start, end));
    else if (end > closing + 1 && record.slice(closing + 1, end).trim() !== '') return undefined;
    else cells.push(quoted);
  }
  return cells;
}

function isPadding(record: string, at: number, divider: string, padded: boolean): boolean {
  return padded ? record[at] !== divider && /\s/.test(record.charAt(at)) : record.charCodeAt(at) === SPACE;
}

/** `closing` is -1 if the quote is left open. */
function readQuoted(record: string, opening: number): [text: string, closing: number] {
  let text = '';
  for (let from = opening + 1; ; ) {
    const at = record.indexOf('"', from);
    if (at < 0 || at + 1 === record.length || record.charCodeAt(at + 1) !== QUOTE)
      return [text + record.slice(from, at), at];
    text += record.slice(from, at + 1);
    from = at + 2;
  }
}

/** The opposite of `splitCells`. */
export function joinCells(cells: readonly string[], delimiter: string): string {
  const needsQuotes = (cell: string): boolean => /^\s|["\r\n]|\s$/.test(cell) || cell.includes(delimiter || ',');
  return cells.map((cell) => (needsQuotes(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(delimiter);
}

/** `="00420"` is how exports keep a spreadsheet from taking text for a number. */
export function unwrapText(cell: string): string {
  if (!cell.startsWith('="')) return cell;
  const [text, closing] = readQuoted(cell, 1);
  return closing === cell.length - 1 ? text : cell;
}

/** Whether journal format 1 knows the record by trimmed cells: it has a space beside a quote that breaks RFC 4180. */
export function wasTrimmed(record: string, delimiter: string): boolean {
  const pieces = record.split(delimiter || NO_DELIMITER);
  if (!pieces.some((piece) => /^ +"|" +$/.test(piece))) return false;
  // Between quoted stretches, a well-formed record has nothing, or text that a delimiter divides from each of them.
  const outside = `${delimiter}${record}${delimiter}`.split('"').filter((_, at) => at % 2 === 0);
  const isDivided = (text: string): boolean =>
    delimiter !== '' && text.startsWith(delimiter) && text.endsWith(delimiter);
  return !outside.every((text) => text === '' || isDivided(text));
}
