import type { Disk } from '../../src/journal/disk.js';
import type { VirtualClock } from '../support/virtual-clock.js';

/** A file that outlives the processes which open it, and keeps through a power cut only what was synced. */
export class CrashableFile {
  #bytes = Buffer.alloc(0);
  #syncedLength = 0;

  constructor(
    readonly random,
    /** False takes the sync out: it is still waited for, and makes nothing safe. */
    readonly syncs: boolean,
  ) {}

  /** `step` is called around each operation, and says whether the process is still alive. */
  open(clock: Pick<VirtualClock, 'after'>, step: () => boolean): Disk {
    return {
      read: (into, position) => this.#bytes.copy(into, 0, Math.min(position, this.#bytes.length)),
      write: (bytes, position) => {
        if (!step()) return;
        const before = this.#bytes.subarray(0, position);
        // A process can die with a write half done.
        const length = step() ? bytes.length : this.random.int(0, bytes.length);
        this.#bytes = Buffer.concat([before, bytes.subarray(0, length)]);
      },
      truncate: (size) => {
        if (!step()) return;
        this.#bytes = this.#bytes.subarray(0, size);
        this.#syncedLength = Math.min(this.#syncedLength, size);
      },
      sync: () =>
        new Promise((resolve) => {
          const { length } = this.#bytes;
          clock.after(this.random.between(0.1, 8), () => {
            if (!step()) return;
            if (this.syncs) this.#syncedLength = length;
            if (step()) resolve();
          });
        }),
      whenIdle: (callback) => void clock.after(0, callback),
      close() {},
    };
  }

  cutPower() {
    const kept = this.random.chance(0.5) ? this.#syncedLength : this.random.int(this.#syncedLength, this.#bytes.length);
    this.#bytes = this.#bytes.subarray(0, kept);
    this.#syncedLength = kept;
  }
}
