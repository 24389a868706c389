const [SPACE, QUOTE] = [32, 34];

/**
 * One record's cells, as RFC 4180 has them, and as people type them: spaces may stand around a quoted cell, and a quote
 * inside an unquoted one is text. Undefined if a quote is left open or text follows it. An empty delimiter gives one cell.
 * `padded` drops the spaces around unquoted cells.
 */
export function splitCells(record: string, delimiter: string, padded = false): string[] | undefined {
  const cells: string[] = [];
  for (let at = 0; ; ) {
    const opening = afterSpaces(record, at);
    let end: number;
    if (opening < record.length && record.charCodeAt(opening) === QUOTE) {
      let cell = '';
      let from = opening + 1;
      let closing = record.indexOf('"', from);
      while (closing >= 0 && record[closing + 1] === '"') {
        cell += record.slice(from, closing + 1);
        from = closing + 2;
        closing = record.indexOf('"', from);
      }
      end = afterSpaces(record, closing + 1);
      if (closing < 0 || (end < record.length && record[end] !== delimiter)) return undefined;
      cells.push(cell + record.slice(from, closing));
    } else {
      end = delimiter ? record.indexOf(delimiter, at) : -1;
      if (end < 0) end = record.length;
      cells.push(padded ? record.slice(at, end).trim() : record.slice(at, end));
    }
    if (end === record.length) return cells;
    at = end + 1;
  }
}

function afterSpaces(text: string, from: number): number {
  let at = from;
  while (at < text.length && text.charCodeAt(at) === SPACE) at++;
  return at;
}
