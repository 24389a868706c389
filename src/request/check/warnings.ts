import { quoted } from '../../input/missing-columns.js';
import { counted } from '../../text/units.js';
import type { CellPart } from '../template.js';

interface Sighting {
  readonly firstRow: number;
  lastRow: number;
  count: number;
}

/** What looks wrong but can be sent, gathered over the whole file so that each thing is said once. */
export class Warnings {
  /** The number of the row being checked. */
  row = 0;
  readonly #sightings = new Map<string, Map<string, Sighting>>();

  sawBlank(column: CellPart): void {
    if (asksForBlank(column)) return;
    this.add(column.name, 'is blank and will be sent as ""', 'Add |omit to leave it out, or in --json |null');
  }

  sawPathCell(column: CellPart, cell: string): void {
    if (cell === '' && asksForBlank(column)) return;
    if (cell === '') this.add(column.name, "is blank in the URL's path", 'Fill it in');
    else if (/^%20|%(?:20|C2%A0)$/.test(cell))
      this.add(column.name, "has an outer space, which goes into the URL's path", 'Remove it');
    else if (/^\d{2,}\.0$/.test(cell))
      this.add(column.name, "puts a number like 101.0 into the URL's path", 'If it is an id, export it as text');
  }

  add(column: string, finding: string, fix: string, row = this.row): void {
    const message = `${finding}\n${fix}`;
    const columns = this.#sightings.get(message) ?? new Map<string, Sighting>();
    const sighting = columns.get(column) ?? { firstRow: row, lastRow: 0, count: 0 };
    if (sighting.lastRow !== row) sighting.count++;
    sighting.lastRow = row;
    this.#sightings.set(message, columns.set(column, sighting));
  }

  list(): string[] {
    return [...this.#sightings].flatMap(([message, columns]) => {
      const [finding, fix] = message.split('\n');
      return [...columns].map(([column, { count, firstRow }]) => {
        const rows = count === 1 ? `row ${firstRow}` : `${counted(count, 'row')}, first row ${firstRow}`;
        return `${column.startsWith('--') ? column : `Column ${quoted(column)}`} ${finding} (${rows}). ${fix}.`;
      });
    });
  }
}

/** An empty `default:` is how the user says that a blank is meant. */
function asksForBlank({ defaultText }: CellPart): boolean {
  return defaultText === '';
}
