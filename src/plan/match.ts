import { type Fingerprints, WORDS } from '../journal/fingerprints.js';
import type { Ledger } from '../journal/ledger.js';
import { NONE, WordIndex } from './word-index.js';

const { request, cells, owner, looseId, exactId } = WORDS;
const ALL_ALIKE = [...request, ...cells, ...owner];
const ANY_ID = [...looseId, ...exactId];
/** What a row and an entry must share, from the surest match down. */
const LIKENESSES = [ALL_ALIKE, [...request, ...cells], [...request, ...owner], request];

/** Which entry of the journal each row of the file is. A row with none is new, and an entry with none has gone. */
export class Match {
  /** NONE for a new row. */
  readonly entries: Uint32Array;
  /** New rows that were in the file before, each with the entry that replaced it under its id. */
  readonly comebacks = new Map<number, number>();
  /** Rows that `--keep-ok` gave an entry with another request. */
  readonly keptRows = new Set<number>();
  /** Rows that were matched by what format 1 made of their cells. */
  readonly formerRows = new Set<number>();
  readonly #claimed: Uint8Array;
  #newCount: number;

  /** Recognises rows by their request, then among equal ones by their cells or keys, and last by their count. */
  constructor(
    readonly ledger: Ledger,
    /** Of the journal's entries. */
    readonly known: Fingerprints,
    /** Of the file's rows. */
    readonly rows: Fingerprints,
    rowCount: number,
  ) {
    this.entries = new Uint32Array(rowCount).fill(NONE);
    this.#claimed = new Uint8Array(ledger.entryCount);
    this.#newCount = rowCount;
    if (ledger.entryCount === 0) return;
    // Most rows are where they were, and need no index.
    for (let row = 0; row < Math.min(rowCount, ledger.layout.length); row++) {
      const entry = ledger.layout[row] ?? 0;
      if (!rows.agree(row, known, entry, ALL_ALIKE)) break;
      this.#assign(row, entry);
    }
    const isDecided = new Uint8Array(rowCount);
    for (const words of LIKENESSES) {
      this.#offer(words, () => true);
      // Where equal rows have become fewer, there is no telling which went. Those left count as the ones that were sent.
      const wasSent = (entry: number): boolean => isDone(ledger, entry) || ledger.mayHaveActed(entry);
      this.#offer(words, wasSent, (row) => !isDecided[row] && !this.isNew(row) && !wasSent(this.entryOf(row)));
      for (let row = 0; row < rowCount; row++) isDecided[row] = Number(!this.isNew(row));
    }
    this.#findComebacks();
  }

  get hasNewRows(): boolean {
    return this.#newCount > 0;
  }

  entryOf(row: number): number {
    return this.entries[row] ?? NONE;
  }

  isNew(row: number): boolean {
    return this.entryOf(row) === NONE;
  }

  hasIdOrSameCells(row: number): boolean {
    return this.rows.has(row, ANY_ID) || this.rows.agree(row, this.known, this.entryOf(row), cells);
  }

  /** The entries of rows that no row of the file is, in order. */
  goneEntries(): number[] {
    const gone: number[] = [];
    this.#claimed.forEach((isClaimed, entry) => {
      if (!isClaimed && this.ledger.steps.rowOf(entry) === undefined) gone.push(entry);
    });
    return gone;
  }

  /** Makes a row new, and its entry gone. */
  part(row: number): void {
    if (this.isNew(row)) return;
    this.#claimed[this.entryOf(row)] = 0;
    this.entries[row] = NONE;
    this.#newCount += 1;
  }

  /** Offers new rows the entries that the `former` fingerprints of some of them would have found. */
  matchFormer(former: Fingerprints): void {
    const wants = (row: number): boolean => this.isNew(row) && !this.comebacks.has(row) && former.has(row, request);
    for (const row of this.#offer(request, () => true, wants, former)) this.formerRows.add(row);
  }

  /** `--keep-ok`: offers new rows the entries that are `ok` or in doubt, by unchanged cells, or else by id. */
  keepDone({ byId }: { readonly byId: boolean }): void {
    const { ledger, known, rows } = this;
    const isKeepable = (entry: number): boolean => isDone(ledger, entry) && !ledger.isDismissed(entry);
    const keep = (words: readonly number[], includes: (entry: number) => boolean): void => {
      const wants = (row: number): boolean => this.isNew(row) && rows.has(row, words);
      for (const row of this.#offer(words, (entry) => isKeepable(entry) && includes(entry), wants)) {
        this.keptRows.add(row);
        this.comebacks.delete(row);
      }
    };
    keep(cells, () => true);
    if (!byId) return;
    keep(exactId, () => true);
    keep(looseId, (entry) => !known.has(entry, exactId));
  }

  /**
   * A row that returns to the file is no longer done if another was sent under its id meanwhile: gold, free, gold is
   * three requests.
   */
  #findComebacks(): void {
    const { ledger, known, rows } = this;
    const isBack = (entry: number): boolean => entry !== NONE && !ledger.isInLayout(entry) && known.has(entry, ANY_ID);
    if (!this.entries.some(isBack)) return;
    const lastPlaceOf = (entry: number): number =>
      Math.max(ledger.placeOf(ledger.activeEntryOf(entry)), ledger.intentPlaceOf(entry));
    const [byExactId, byLooseId] = [exactId, looseId].map((words) => new WordIndex(known, words, ledger.entryCount));
    const sent = this.goneEntries().filter((entry) => isDone(ledger, entry) || ledger.mayHaveSet(entry));
    for (const entry of sent.sort((one, other) => lastPlaceOf(one) - lastPlaceOf(other))) {
      if (known.has(entry, exactId)) byExactId?.add(entry);
      else if (known.has(entry, looseId)) byLooseId?.add(entry);
    }
    this.entries.forEach((entry, row) => {
      if (!isBack(entry)) return;
      const exact = byExactId?.find(rows, row, true) ?? NONE;
      const latest = exact === NONE ? (byLooseId?.find(rows, row, true) ?? NONE) : exact;
      if (latest === NONE || lastPlaceOf(latest) < ledger.leftPlaceOf(entry)) return;
      this.part(row);
      if (rows.agree(row, known, latest, request)) this.#assign(row, latest);
      else this.comebacks.set(row, latest);
    });
  }

  /** Gives each row that wants one the first free entry that shares these words. Returns the rows that got one. */
  #offer(
    words: readonly number[],
    includes: (entry: number) => boolean,
    wants = (row: number): boolean => this.isNew(row),
    rows = this.rows,
  ): number[] {
    const { ledger } = this;
    const served: number[] = [];
    if (!this.entries.some((_, row) => wants(row))) return served;
    const free = this.goneEntries().filter(includes).reverse();
    if (free.length === 0) return served;
    const index = new WordIndex(this.known, words, ledger.entryCount);
    // Added last to first, so that they are found in order, and rows of the last file before those long gone.
    for (const entry of free) if (!ledger.isInLayout(entry)) index.add(entry);
    for (const entry of free) if (ledger.isInLayout(entry)) index.add(entry);
    for (let row = 0; row < this.entries.length; row++) {
      const entry = wants(row) ? index.find(rows, row, true) : NONE;
      if (entry === NONE) continue;
      this.part(row);
      this.#assign(row, entry);
      served.push(row);
    }
    return served;
  }

  #assign(row: number, entry: number): void {
    this.entries[row] = entry;
    this.#claimed[entry] = 1;
    this.#newCount -= 1;
  }
}

/** It is `ok`, or has written: sending an edited form of it would do it twice. */
export function isDone(ledger: Ledger, entry: number): boolean {
  return ledger.outcomeOf(entry) === 'ok' || ledger.hasWritten(entry);
}

/** The rows whose request, its id aside, another batch has too. It takes that ledger's fingerprints. */
export function* knownRows(ledger: Ledger, rows: Fingerprints, rowCount: number): Iterable<number> {
  const known = ledger.takeFingerprints();
  const digests = new Set<number>();
  for (let entry = 0; entry < ledger.entryCount; entry++) digests.add(known.requestDigestOf(entry));
  for (let row = 0; row < rowCount; row++) {
    // Format 1 kept no digest of a request without its id.
    if (digests.has(rows.requestDigestOf(row)) || digests.has(rows.wholeDigestOf(row))) yield row;
  }
}
