import { Heap } from '../collections/heap.js';
import type { Ledger } from '../journal/ledger.js';
import type { Answer } from '../journal/records.js';
import { addBacklog, type WorkLane } from '../lanes/lanes.js';
import type { Task, TaskSource } from '../scripts/task.js';
import type { RowIndex } from './row-index.js';
import { BEHIND, READY, type Selection, skipped } from './select.js';

/** How many `ok` rows are looked at for one that can serve as a control. */
const CONTROL_TRIES = 5;

interface Maker {
  taskOf(rows: readonly number[]): Task;
  /** An `ok` row's read again, if it has one, which changes nothing in the journal. */
  controlTask?(row: number): Task | undefined;
}

interface RowQueue {
  /** Its stretch of the list of all ready rows. `back` is past the end. */
  front: number;
  back: number;
  /** Rows whose turn in their group has come. */
  released?: Heap<number>;
}

/** Keeps the numbers of the waiting rows by lane, and reads a row only when it is taken. */
export class RowSource implements TaskSource {
  readonly #rowIndex: RowIndex;
  readonly #ledger: Ledger;
  readonly #selection: Selection;
  readonly #maker: Maker;
  readonly #queues: (RowQueue | undefined)[] = [];
  /** By lane, and within a lane in file order. */
  readonly #readyRows: Uint32Array;

  constructor(rowIndex: RowIndex, ledger: Ledger, selection: Selection, maker: Maker) {
    this.#rowIndex = rowIndex;
    this.#ledger = ledger;
    this.#selection = selection;
    this.#maker = maker;
    selection.states.forEach((state, row) => {
      if (state === READY) this.#queueOf(rowIndex.laneOf(row)).back += 1;
      if (state === READY || state === BEHIND) this.#count(row, 1);
    });
    let readyCount = 0;
    for (const queue of this.#queues) {
      if (!queue) continue;
      queue.front = readyCount;
      readyCount += queue.back;
      queue.back = queue.front;
    }
    this.#readyRows = new Uint32Array(readyCount);
    selection.states.forEach((state, row) => {
      if (state === READY) this.#readyRows[this.#queueOf(rowIndex.laneOf(row)).back++] = row;
    });
  }

  get lanes(): readonly WorkLane[] {
    return this.#rowIndex.lanes.all;
  }

  peek(lane: WorkLane): number | undefined {
    const queue = this.#queues[lane.index];
    const row = queue && queue.front < queue.back ? this.#readyRows[queue.front] : undefined;
    return queue?.released?.size ? Math.min(queue.released.firstRank, row ?? Number.POSITIVE_INFINITY) : row;
  }

  take(lane: WorkLane, depth: number): Task | undefined {
    const queue = this.#queues[lane.index];
    const first = this.peek(lane);
    if (!queue || first === undefined) return undefined;
    let row = first;
    if (depth > 0 && queue.front < queue.back) {
      const at = queue.front + Math.floor(depth * (--queue.back - queue.front));
      row = this.#readyRows[at] ?? first;
      this.#readyRows.copyWithin(at, at + 1, queue.back + 1);
    } else if (first === queue.released?.firstRank) queue.released.pop();
    else queue.front += 1;
    this.#count(row, -1);
    const bundle = this.#selection.bundles.get(row);
    if (bundle) this.#selection.bundles.delete(row);
    return this.#maker.taskOf(bundle ?? [row]);
  }

  answered({ entries: [entry = 0], outcome }: Answer): ReturnType<TaskSource['answered']> {
    // A row of a group is never bundled with others.
    const row = this.#ledger.rowIndexOf(entry);
    let next = this.#nextBehind(row);
    if (next === undefined) return undefined;
    if (outcome === 'ok') {
      const lane = this.#rowIndex.laneOf(next);
      const queue = this.#queueOf(lane);
      queue.released ??= new Heap();
      queue.released.push(next, next);
      return { woken: [lane], answers: [] };
    }
    const entries: number[] = [];
    for (; next !== undefined; next = this.#nextBehind(next)) {
      this.#count(next, -1);
      const follower = this.#ledger.layout[next] ?? 0;
      if (!this.#ledger.mayHaveActed(follower)) entries.push(follower);
    }
    return { woken: [], answers: entries.length > 0 ? [skipped(entries, this.#ledger.rowNumberAt(row))] : [] };
  }

  /** The task of rows that have just been put back from `failed` to `pending`. The rest of their groups wait again. */
  retake(entries: readonly number[]): Task {
    const rows = entries.map((entry) => this.#ledger.rowIndexOf(entry));
    for (const row of rows) {
      for (let next = this.#nextBehind(row); next !== undefined; next = this.#nextBehind(next)) this.#count(next, 1);
    }
    return this.#maker.taskOf(rows);
  }

  /** A read that was `ok` before, by which to tell trouble with the account from rows that are at fault. */
  controlTask(isWanted: (lane: WorkLane) => boolean): Task | undefined {
    let triesLeft = CONTROL_TRIES;
    for (const [row, entry] of this.#ledger.layout.entries()) {
      if (this.#ledger.outcomeOf(entry) !== 'ok' || this.#rowIndex.faults.has(row)) continue;
      if (!isWanted(this.#rowIndex.laneOf(row))) continue;
      const task = this.#maker.controlTask?.(row);
      if (task || --triesLeft === 0) return task;
    }
    return undefined;
  }

  #nextBehind(row: number): number | undefined {
    let next = this.#rowIndex.nextInGroup(row);
    while (next !== undefined && this.#selection.states[next] !== BEHIND) next = this.#rowIndex.nextInGroup(next);
    return next;
  }

  #count(row: number, sign: 1 | -1): void {
    addBacklog(this.#rowIndex.laneOf(row), sign, this.#rowIndex.costOf(row), this.#rowIndex.tokensOf(row));
  }

  #queueOf(lane: WorkLane): RowQueue {
    const queue = this.#queues[lane.index] ?? { front: 0, back: 0 };
    this.#queues[lane.index] = queue;
    return queue;
  }
}
