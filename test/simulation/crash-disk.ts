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

  /**
   * `step` is called around each operation, and says whether the process is still alive. A dead one goes on with a
   * copy of its own, so that it can wind down.
   */
  open(clock: Pick<VirtualClock, 'after'>, step: () => boolean): Disk {
    let own = this.#bytes;
    return {
      read: (into, position) => own.copy(into, 0, Math.min(position, own.length)),
      write: (bytes, position) => {
        own = Buffer.concat([own.subarray(0, position), bytes]);
        if (!step()) return;
        // A process can die with a write half done.
        this.#bytes = step() ? own : own.subarray(0, position + this.random.int(0, bytes.length));
      },
      truncate: (size) => {
        own = own.subarray(0, size);
        if (!step()) return;
        this.#bytes = own;
        this.#syncedLength = Math.min(this.#syncedLength, size);
      },
      sync: () =>
        new Promise((resolve) => {
          const { length } = own;
          clock.after(this.random.between(0.1, 8), () => {
            if (step() && this.syncs) this.#syncedLength = length;
            step();
            resolve();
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
