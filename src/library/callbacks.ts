import { systemClock } from '../clock.js';
import type { Outcome } from '../journal/records.js';
import { printResults } from '../output/print.js';
import type { RowResult } from '../output/row-result.js';
import type { Sending } from '../run/context.js';
import type { Counts, RunOptions } from './types.js';

const PROGRESS_INTERVAL_MS = 250;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Calls a program's callbacks. One that fails stops the run cleanly, and never breaks into the journal or the engine. */
export class Callbacks {
  readonly #options: RunOptions;
  readonly #stop = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  readonly #errors: unknown[] = [];
  readonly signal: AbortSignal = this.#stop.signal;

  constructor(options: RunOptions) {
    this.#options = options;
    options.signal?.addEventListener('abort', this.#onAbort);
    if (options.signal?.aborted) this.#onAbort();
  }

  say = (line: string): void => this.#call(() => this.#options.onNotice?.(line));

  watch = ({ settings, prepared, journal, status }: Sending): (() => void) => {
    const { onResult, onProgress } = this.#options;
    if (onResult) {
      journal.listen(
        printResults(journal, prepared, settings, (line) => this.#call(() => onResult(parseResult(line)))),
      );
    }
    if (!onProgress) return () => {};
    let cancel: () => void;
    const tick = (): void => {
      const { inFlight, timeNeededMs, waiting } = status();
      this.#call(() => onProgress({ counts: countsOf(journal.ledger.counts()), inFlight, timeNeededMs, waiting }));
      cancel = systemClock.after(PROGRESS_INTERVAL_MS, tick);
    };
    tick();
    return () => {
      cancel();
      tick();
      cancel();
    };
  };

  /** Waits for the callbacks that are still at work, and throws the first error of any. */
  async close(): Promise<void> {
    this.#options.signal?.removeEventListener('abort', this.#onAbort);
    await Promise.all(this.#running);
    if (this.#errors.length > 0) throw this.#errors[0];
  }

  #onAbort = (): void => this.#stop.abort('its signal');

  /** A moment later, so that a callback which aborts finds the engine between two steps. */
  #call(callback: () => unknown): void {
    const running = Promise.resolve()
      .then(callback)
      .catch((error: unknown) => {
        this.#errors.push(error);
        this.#stop.abort('an error in a callback');
      })
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }
}

export function countsOf(counts: Readonly<Record<Outcome, number>>): Counts {
  return { total: Object.values(counts).reduce((sum, count) => sum + count), ...counts };
}

/** A whole number that a double would round, such as a 64-bit id, is given as a string of its digits. */
export function parseResult(line: string): RowResult {
  if (!/[:,[]\s*-?\d{16}/.test(line)) return JSON.parse(line);
  const isRounded = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(line.replace(STRING_OR_NUMBER, (token) => (isRounded(token) ? `"${token}"` : token)));
}
