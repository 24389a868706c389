import type { Warning } from '../journal/records.js';

const MAX_EXAMPLES = 5;
const MAX_WARNINGS = 100;

/** Counts the rows for each warning, and keeps the first few. Rows come in rising order. */
export class WarningTally {
  readonly #byMessage = new Map<string, Warning & { rows: number; exampleRows: number[]; lastRow: number }>();

  /** Only the first row's `detail` is shown, so it is worked out only then. */
  add(code: string, message: string, row: number, detail?: () => string | undefined): void {
    let warning = this.#byMessage.get(message);
    if (!warning) {
      if (this.#byMessage.size === MAX_WARNINGS) return;
      const words = detail?.();
      warning = {
        code,
        // The first row's words follow what is wrong, and come before any advice.
        message: words ? message.replace(/\. |$/, (end) => `: ${words.replace(/\.$/, '')}${end}`) : message,
        rows: 0,
        exampleRows: [],
        lastRow: 0,
      };
      this.#byMessage.set(message, warning);
    }
    if (warning.lastRow === row) return;
    warning.lastRow = row;
    if (++warning.rows <= MAX_EXAMPLES) warning.exampleRows.push(row);
  }

  list(): Warning[] {
    return Array.from(this.#byMessage.values(), ({ lastRow: _, ...warning }) => warning);
  }
}
