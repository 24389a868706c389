import type { StoredReply } from '../journal/records.js';
import type { ScriptContext } from '../scripts/context.js';
import type { Doubt } from '../scripts/doubts.js';
import { OpenRow } from '../scripts/open-row.js';
import { idOf } from '../scripts/search-reply.js';
import type { Step } from '../scripts/step.js';
import { queryDigest } from '../scripts/verify-query.js';
import type { RowIndex } from './row-index.js';

export interface Owners {
  /** A few rows for each id, whose own replies had it. `row` is absent if it can no longer be asked for. */
  readonly named: readonly { readonly id: string; readonly row: OpenRow | undefined }[];
  /** Some rows whose replies had no id, so that only their queries can tell. */
  readonly unnamed: readonly OpenRow[];
  /** An accepted edit has replaced such a row, whose record we would not know if we saw it. */
  readonly hasUnnamedGone: boolean;
}

/** Some may turn out to have equal queries, and so be of no use. */
const CANDIDATES = 8;
const UNSENT_ROWS_ASKED = 3;
const OWNERS_ASKED = 3;
const UNNAMED_ASKED = 20;
/** Longer than any journal. */
const FAR_BYTES = 1e13;

/** What the rest of the batch has to do with one step's doubts. It reads every row once, and keeps only a few. */
export class StepRows {
  /** The `ok` rows that were sent just before the doubts and just after, so that a search which shows only old or only new records fails. */
  readonly controls: readonly OpenRow[];
  readonly unsent: readonly OpenRow[];
  /** In doubt too, though this invocation does not go on with them. */
  readonly otherDoubts: readonly OpenRow[];
  readonly #doubtEntries: ReadonlySet<number>;
  readonly #queries = new Map<number, string | undefined>();
  /** How many rows have each of the queries that matter. */
  readonly #queryCounts = new Map<string | undefined, number>();

  constructor(
    readonly context: ScriptContext,
    readonly rowIndex: RowIndex,
    readonly step: Step,
    doubts: readonly Doubt[],
  ) {
    const { ledger } = context.journal;
    this.#doubtEntries = new Set(doubts.map(({ entry }) => entry));
    const ok: number[] = [];
    const unsent: OpenRow[] = [];
    const otherDoubts: OpenRow[] = [];
    for (let index = 0; index < rowIndex.rowCount; index++) {
      const entry = this.entryOf(index);
      if (rowIndex.faults.has(index) || rowIndex.isForeign(index) || this.#doubtEntries.has(entry ?? -1)) continue;
      if (entry === undefined || ledger.intentPlaceOf(entry) === 0) {
        const row = unsent.length < CANDIDATES ? this.#rowAt(index) : undefined;
        if (row && this.#isAskable(row)) unsent.push(row);
      } else if (ledger.mayHaveActed(entry)) otherDoubts.push(this.#rowAt(index));
      else if (ledger.outcomeOf(entry) === 'ok' && ledger.settlementOf(entry)?.by !== 'user') ok.push(entry);
    }
    const places = doubts.map(({ entry }) => ledger.intentPlaceOf(entry));
    const before = this.#nearest(
      ok,
      places.reduce((a, b) => Math.min(a, b)),
      -1,
    );
    const after = this.#nearest(
      ok,
      places.reduce((a, b) => Math.max(a, b)),
      1,
    );
    this.#countQueries([...doubts.map(({ row }) => row), ...before, ...after, ...unsent]);

    const isUnique = (row: OpenRow): boolean => this.queryOf(row) !== undefined && !this.hasEqualQuery(row);
    const [older, newer] = [before.find(isUnique), after.find(isUnique)];
    this.controls = [older, newer?.index === older?.index ? undefined : newer].filter((row) => row !== undefined);
    this.unsent = unsent.filter(isUnique).slice(0, UNSENT_ROWS_ASKED);
    this.otherDoubts = otherDoubts;
  }

  /** The entry of this step for a row, if the row has reached it. */
  entryOf(index: number): number | undefined {
    const { ledger } = this.context.journal;
    const row = ledger.layout[index] ?? 0;
    return this.step.name === '' ? row : ledger.steps.named(row, this.step.name);
  }

  /** When an entry's last write was answered, if the journal says. */
  endedWallMsOf(entry: number): number {
    const { journal } = this.context;
    return (journal.lastWriteOf(entry)?.atMs ?? 0) + (journal.stateOf(entry).durationMs ?? 0);
  }

  queryOf(row: OpenRow): string | undefined {
    return this.#queries.get(row.index);
  }

  hasEqualQuery(row: OpenRow): boolean {
    const query = this.queryOf(row);
    return query !== undefined && (this.#queryCounts.get(query) ?? 0) > 1;
  }

  /** A query found a record before its row was sent, and that cannot have been the record of a row with an equal query. */
  hasPriorRecord(): boolean {
    return [...this.context.journal.ledger.priorQueries].some((query) => this.#queryCounts.get(query) === 1);
  }

  /** Which of the writes that were made may own a record with one of these ids. */
  ownersOf(ids: ReadonlySet<string>): Owners {
    const { journal } = this.context;
    const { ledger } = journal;
    const byId = new Map<string, (OpenRow | undefined)[]>();
    const unnamed: OpenRow[] = [];
    let hasUnnamedGone = false;
    for (let entry = 0; entry < ledger.entryCount; entry++) {
      if (!this.#isOfStep(entry) || this.#doubtEntries.has(entry) || !ledger.hasWritten(entry)) continue;
      const rowEntry = ledger.steps.rowOf(entry) ?? entry;
      const index = ledger.rowIndexOf(entry);
      const isAskable = ledger.isInLayout(rowEntry) && !this.rowIndex.faults.has(index);
      const id = ledger.isDoubtful(entry) ? undefined : idInReply(journal.stateOf(entry).reply);
      if (id === undefined) {
        hasUnnamedGone ||= ledger.isDismissed(rowEntry);
        if (isAskable && !ledger.isDoubtful(entry) && unnamed.length < UNNAMED_ASKED) unnamed.push(this.#rowAt(index));
      } else if (ids.has(id)) {
        const known = byId.get(id) ?? [];
        if (!isAskable) known.push(undefined);
        else if (known.length < OWNERS_ASKED) known.push(this.#rowAt(index));
        byId.set(id, known);
      }
    }
    const named = [...byId].flatMap(([id, rows]) => rows.map((row) => ({ id, row })));
    return { named, unnamed, hasUnnamedGone };
  }

  #isOfStep(entry: number): boolean {
    const { steps } = this.context.journal.ledger;
    return this.step.name === '' || (steps.rowOf(entry) !== undefined && steps.nameOf(entry) === this.step.name);
  }

  /** The rows whose writes lie nearest to a place in the journal, on the wanted side of it if there are any. */
  #nearest(entries: readonly number[], place: number, side: 1 | -1): OpenRow[] {
    const { journal } = this.context;
    const { ledger } = journal;
    const distanceOf = (entry: number): number => {
      const distance = (ledger.intentPlaceOf(entry) - place) * side;
      return distance > 0 ? distance : FAR_BYTES - distance;
    };
    const nearest: OpenRow[] = [];
    for (const entry of entries.toSorted((a, b) => distanceOf(a) - distanceOf(b))) {
      // A status that was only accepted, such as 409, made no record.
      if ((journal.stateOf(entry).reply?.status ?? 0) < 400) nearest.push(this.#rowAt(ledger.rowIndexOf(entry)));
      if (nearest.length === CANDIDATES) break;
    }
    return nearest;
  }

  #countQueries(rows: readonly OpenRow[]): void {
    const { rowIndex, step } = this;
    for (const row of rows) this.#queries.set(row.index, queryDigest(row, step));
    for (const query of [...this.#queries.values(), ...this.context.journal.ledger.priorQueries])
      this.#queryCounts.set(query, 0);
    for (let index = 0; index < rowIndex.rowCount; index++) {
      if (rowIndex.faults.has(index)) continue;
      const query = this.#queries.has(index) ? this.#queries.get(index) : queryDigest(this.#rowAt(index), step);
      const count = this.#queryCounts.get(query);
      if (count !== undefined) this.#queryCounts.set(query, count + 1);
    }
  }

  /** The step is sure to be due for this unsent row, and its query needs no pick. */
  #isAskable(row: OpenRow): boolean {
    const templates = row.templatesOf(this.step);
    let needsPick = false;
    templates.verify(() => {
      needsPick = true;
      return undefined;
    });
    return !needsPick && templates.isDue() === true;
  }

  /** A row, with the picks that the journal has of its earlier steps. */
  #rowAt(index: number): OpenRow {
    const { journal, steps } = this.context;
    const row = new OpenRow(this.context, index);
    for (const step of steps.slice(0, this.step.index)) {
      const entry = journal.ledger.steps.named(row.entry, step.name);
      if (entry === undefined || journal.ledger.outcomeOf(entry) !== 'ok') continue;
      row.keep(step, { ...journal.stateOf(entry), entries: [entry] });
    }
    return row;
  }
}

function idInReply(reply: StoredReply | undefined): string | undefined {
  return (reply?.json && idOf(reply.json)) || /[^/]+$/.exec(reply?.location ?? '')?.[0];
}
