import type { Ledger } from '../journal/ledger.js';
import { isFault } from '../request/prepared-row.js';
import type { OpenRow } from './open-row.js';
import type { Step } from './step.js';

/** What earlier invocations made of a row's steps, and how much of that still stands. */
export class StepProgress {
  readonly #row: OpenRow;
  readonly #ledger: Ledger;
  readonly #entries: readonly (number | undefined)[];
  /** The index of the last step that has written, or -1. */
  readonly #lastWritten: number;
  /** The steps that have written, and those whose picks led to that. No correction changes them. */
  readonly #fixed = new Set<string>();
  readonly #runNow = new Set<string>();

  constructor(row: OpenRow) {
    const { journal, steps } = row.context;
    this.#row = row;
    this.#ledger = journal.ledger;
    this.#entries = steps.map(({ name }) => journal.ledger.steps.named(row.entry, name));
    this.#lastWritten = steps.findLastIndex((step) => this.hasWritten(step));
    for (const step of steps.slice(0, this.#lastWritten + 1).reverse()) {
      if (!this.hasWritten(step) && !this.#fixed.has(step.name)) continue;
      for (const name of [step.name, ...step.usedSteps]) this.#fixed.add(name);
    }
  }

  /** Its write is `ok` or in doubt, or the server took it and a rule failed it. */
  hasWritten({ index }: Step): boolean {
    const entry = this.#entries[index];
    return entry !== undefined && (this.#ledger.hasWritten(entry) || this.#ledger.isApplied(entry));
  }

  /** A later step has written. */
  isBehind({ index }: Step): boolean {
    return index < this.#lastWritten;
  }

  /** Writes never jump back. A read may, so that a correction reaches the steps that are still to come. */
  staysPassedOver(step: Step): boolean {
    const entry = this.#entries[step.index];
    if (entry === undefined || !this.isBehind(step) || !this.#ledger.steps.isPassedOver(entry)) return false;
    const preview = this.#row.templatesOf(step).prepare();
    return this.#fixed.has(step.name) || isFault(preview) || preview.request.effect !== 'read';
  }

  /** The step's entry, if it is `ok` and is not to be made again. Until a row has written, its reads are made afresh. */
  standingEntry(step: Step): number | undefined {
    const ledger = this.#ledger;
    const [entry, lastWrite] = [this.#entries[step.index], this.#entries[this.#lastWritten]];
    if (entry === undefined || lastWrite === undefined || ledger.outcomeOf(entry) !== 'ok') return undefined;
    if (this.#fixed.has(step.name)) return entry;
    const isCorrected =
      ledger.steps.digestsOf(entry).identity !== this.#row.templatesOf(step).digest() ||
      step.usedSteps.some((name) => this.#runNow.has(name));
    const predatesWrite = !this.isBehind(step) && ledger.placeOf(entry) < ledger.intentPlaceOf(lastWrite);
    return isCorrected || predatesWrite ? undefined : entry;
  }

  noteRun({ name }: Step): void {
    this.#runNow.add(name);
  }
}
