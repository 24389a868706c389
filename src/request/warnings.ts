import { quoted } from '../input/missing-columns.js';
import { counted } from '../units.js';
import type { ColumnRef } from './template.js';

const ROUNDED = /^\s*-?\d(?:[.,]\d+)?E\+\d{2,3}\s*$/;

interface Sighting {
  readonly firstRow: number;
  lastRow: number;
  count: number;
}

/** What looks wrong but can be sent, gathered over the whole file so that each thing is said once. */
export class Warnings {
  /** The row being checked, from 1. */
  row = 0;
  readonly #sightings = new Map<string, Map<string, Sighting>>();

  sawCell(column: ColumnRef, cell: string): void {
    if (cell.length > 24 || !ROUNDED.test(cell)) return;
    this.add(
      column.name,
      'holds a number like 1.23457E+15, which a spreadsheet has rounded',
      'Format it as text and export it again',
    );
  }

  sawBlank(column: ColumnRef): void {
    this.add(column.name, 'is blank and will be sent as ""', 'Add |omit to leave it out, or in --json |null');
  }

  add(column: string, finding: string, fix: string): void {
    const message = `${finding}\n${fix}`;
    const columns = this.#sightings.get(message) ?? new Map<string, Sighting>();
    const sighting = columns.get(column) ?? { firstRow: this.row, lastRow: 0, count: 0 };
    if (sighting.lastRow !== this.row) sighting.count++;
    sighting.lastRow = this.row;
    this.#sightings.set(message, columns.set(column, sighting));
  }

  list(): string[] {
    return [...this.#sightings].flatMap(([message, columns]) => {
      const [finding, fix] = message.split('\n');
      return [...columns].map(([column, { count, firstRow }]) => {
        const rows = count === 1 ? `row ${firstRow}` : `${counted(count, 'row')}, first row ${firstRow}`;
        return `Column ${quoted(column)} ${finding} (${rows}). ${fix}.`;
      });
    });
  }
}
