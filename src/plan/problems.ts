import { RatebatchError } from '../errors.js';
import type { Fault } from '../exchange.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount } from '../text/units.js';

const PROBLEMS_LISTED = 20;
const MESSAGE_LENGTH = 500;

/** The refusal of a file for the rows that its check found fault with. */
export function invalidRows(
  faults: ReadonlyMap<number, Fault>,
  prepared: PreparedRows,
  listsAll: boolean,
): RatebatchError {
  const listed = [...faults].sort(([one], [other]) => one - other).slice(0, listsAll ? undefined : PROBLEMS_LISTED);
  const lines = listed.map(([row, { message }]) => {
    const number = prepared.rowNumberAt(row);
    return `  row ${number} (line ${prepared.table.lineOf(number - 1)}): ${plainText(message, MESSAGE_LENGTH)}`;
  });
  if (faults.size > listed.length)
    lines.push(`  and ${formatCount(faults.size - listed.length)} more, which --dry-run lists`);
  const head = `${counted(faults.size, 'row has a problem', 'rows have problems')}, so nothing was sent.`;
  const way = 'Rows count from 1, below the header. Correct them, or pass --skip-invalid to send the others.';
  return new RatebatchError([head, ...lines, way].join('\n'), { code: 'invalid-rows' });
}
