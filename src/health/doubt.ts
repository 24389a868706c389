const RECENT_WRITES = 50;
const DOUBTS_TO_STOP = 10;

/** Writes that were in flight together, and all ended in doubt. */
interface Burst {
  readonly firstEndedMs: number;
  size: number;
  lastWriteNumber: number;
}

/** Counts the recent writes to one host that ended `unknown`. */
export class RecentDoubts {
  #bursts: Burst[] = [];
  #writeCount = 0;

  /** A write has ended. Returns whether there is too much doubt to go on. */
  add(isUnknown: boolean, sentMs: number, endedMs: number): boolean {
    this.#writeCount += 1;
    if (!isUnknown) return false;
    this.#bursts = this.#bursts.filter(({ lastWriteNumber }) => lastWriteNumber > this.#writeCount - RECENT_WRITES);
    let burst = this.#bursts.at(-1);
    if (!burst || sentMs >= burst.firstEndedMs) {
      burst = { firstEndedMs: endedMs, size: 0, lastWriteNumber: 0 };
      this.#bursts.push(burst);
    }
    burst.size += 1;
    burst.lastWriteNumber = this.#writeCount;
    // One restart of the server loses all that was in flight, so the largest burst counts as one.
    const sizes = this.#bursts.map(({ size }) => size);
    return sizes.reduce((sum, size) => sum + size) - Math.max(...sizes) + 1 >= DOUBTS_TO_STOP;
  }
}
