import type { Journal, Listener } from '../journal/journal.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { type ResultOptions, resultOf, writeJsonLine } from './result.js';

/** `--print`: gives each row's line of `results.ndjson` as soon as it has an outcome. */
export function printResults(
  journal: Journal,
  prepared: PreparedRows,
  options: ResultOptions,
  write: (line: string) => unknown,
): Listener {
  return (record, ledger) => {
    if (record.type !== 'attempt' && record.type !== 'answers') return;
    for (const entry of record.answers?.flatMap(({ entries }) => entries) ?? []) {
      const row = ledger.rowNumberOf(entry) - 1;
      let line = '';
      writeJsonLine(resultOf(journal, row, prepared.shownAt(row), options), options, (piece) => {
        line += piece;
      });
      // JSON escapes the other control characters, but a terminal may obey these too.
      write(line.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`));
    }
  };
}
