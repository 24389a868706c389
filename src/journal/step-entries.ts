import { Column } from '../collections/column.js';
import type { StepDigests, StepRecord } from './records.js';

/** Which entries are steps, and of which rows. Entries are kept plus one, so that 0 means none. */
export class StepEntries {
  readonly #names: string[] = [];
  readonly #nameIndexes = new Column(Uint32Array);
  readonly #rows = new Column(Uint32Array);
  readonly #identities = new Column(Float64Array);
  readonly #filled = new Column(Float64Array);
  readonly #passedOver = new Column(Uint8Array);
  /** A row leads to its first step, and each step to the next. */
  readonly #next = new Column(Uint32Array);

  add(entry: number, { row, name, digests }: StepRecord): void {
    if (!this.#names.includes(name)) this.#names.push(name);
    this.#nameIndexes.set(entry, this.#names.indexOf(name));
    this.#rows.set(entry, row + 1);
    this.#identities.set(entry, digests?.identity ?? 0);
    this.#filled.set(entry, digests?.filled ?? 0);
    this.#passedOver.set(entry, digests ? 0 : 1);
    let before = row;
    for (const step of this.of(row)) {
      if (this.nameOf(step) === name) {
        this.#next.set(entry, this.#next.get(step));
        break;
      }
      before = step;
    }
    this.#next.set(before, entry + 1);
  }

  /** The entry of a step's row. Nothing if the entry is itself a row's. */
  rowOf(entry: number): number | undefined {
    const row = this.#rows.get(entry);
    return row === 0 ? undefined : row - 1;
  }

  /** Whether the entry is a row's, and the row has reached a step. */
  hasAny(entry: number): boolean {
    return this.#next.get(entry) > 0 && this.#rows.get(entry) === 0;
  }

  /** The entries of the steps that a row has reached, one for each name. */
  of(row: number): number[] {
    const steps: number[] = [];
    if (!this.hasAny(row)) return steps;
    for (let next = this.#next.get(row); next > 0; next = this.#next.get(next - 1)) steps.push(next - 1);
    return steps;
  }

  named(row: number, name: string): number | undefined {
    return this.of(row).find((step) => this.nameOf(step) === name);
  }

  nameOf(step: number): string {
    return this.#names[this.#nameIndexes.get(step)] ?? '';
  }

  isPassedOver(step: number): boolean {
    return this.#passedOver.get(step) === 1;
  }

  digestsOf(step: number): StepDigests {
    return { identity: this.#identities.get(step), filled: this.#filled.get(step) };
  }

  setIdentity(step: number, identity: number): void {
    this.#identities.set(step, identity);
  }
}
