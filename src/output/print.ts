import type { Journal, Listener } from '../journal/journal.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { type ResultOptions, ResultReader } from './result.js';

/** `--print`: gives each row's line of `results.ndjson` as soon as it has an outcome. */
export function printResults(
  journal: Journal,
  prepared: PreparedRows,
  options: ResultOptions,
  write: (line: string) => unknown,
): Listener {
  const results = new ResultReader(journal, prepared, options);
  return (record, ledger) => {
    if (record.type !== 'attempt' && record.type !== 'answers') return;
    for (const { entries, interim } of record.answers ?? []) {
      for (const entry of interim ? [] : entries) {
        if (ledger.steps.rowOf(entry) !== undefined) continue;
        let line = '';
        results.writeJsonLine(results.at(ledger.rowIndexOf(entry)), (piece) => {
          line += piece;
        });
        // JSON escapes the other control characters, but a terminal may obey these too.
        write(line.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`));
      }
    }
  };
}
