import type { Clock } from '../clock.js';
import { Column } from '../collections/column.js';
import type { RunStatus } from '../engine/status.js';
import type { Ledger } from '../journal/ledger.js';
import { countSteps } from '../report/steps.js';
import { WAIT_TRAITS } from '../report/wait-traits.js';
import { type Snapshot, waitLeftMs } from './progress-line.js';

const RATE_WINDOW_MS = 20_000;
/** A slow run's window stretches until it holds this many rows. */
const RATE_ROWS = 10;
const LEAST_RATE_SPAN_MS = 700;
/** A paced run is held one instant and free the next, so the reason stays up for this long. */
const LINGER_MS = 1000;

interface Mark {
  /** Time without the pauses, which the limits' own estimate covers. */
  readonly workedMs: number;
  readonly done: number;
  readonly requestsLeft: number;
}

/** Turns the ledger and the engine's status into what the user should see. */
export class ProgressMeter {
  readonly #ledger: Ledger;
  readonly #clock: Clock;
  /** Rows that failed in an earlier invocation are still to do in this one. */
  readonly #dueAgain = new Column(Uint8Array);
  #dueAgainCount = 0;
  readonly #marks: Mark[] = [];
  #last: Mark | undefined;
  #readAtMs: number;
  #lastWait: { waiting: RunStatus['waiting']; atMs: number } | undefined;

  constructor(ledger: Ledger, clock: Clock) {
    this.#ledger = ledger;
    this.#clock = clock;
    this.#readAtMs = clock.nowMs();
    for (const entry of ledger.layout) {
      if (ledger.outcomeOf(entry) !== 'failed' || ledger.isApplied(entry)) continue;
      this.#dueAgain.set(entry, 1);
      this.#dueAgainCount += 1;
    }
  }

  /** This invocation has sent or answered these. */
  touch(entries: readonly number[]): void {
    if (this.#dueAgainCount === 0) return;
    for (const entry of entries) {
      this.#dueAgainCount -= this.#dueAgain.get(entry);
      this.#dueAgain.set(entry, 0);
    }
  }

  read(status: RunStatus): Snapshot {
    const nowMs = this.#clock.nowMs();
    const wallMs = this.#clock.wallMs();
    const { pending, failed, unknown } = this.#ledger.counts();
    const total = this.#ledger.rowCount;
    const done = total - pending - this.#dueAgainCount;
    const { limits, stopping, inFlight } = status;
    if (status.waiting) this.#lastWait = { waiting: status.waiting, atMs: nowMs };
    const waiting = this.#lastWait && nowMs - this.#lastWait.atMs < LINGER_MS ? this.#lastWait.waiting : undefined;

    const isPaused = status.waiting && WAIT_TRAITS[status.waiting.source].pauses && done === this.#last?.done;
    const workedMs = (this.#last?.workedMs ?? 0) + (isPaused ? 0 : nowMs - this.#readAtMs);
    const now = { workedMs, done, requestsLeft: status.queued + inFlight };
    const then = this.#mark(now);
    this.#readAtMs = nowMs;

    const spanMs = workedMs - then.workedMs;
    const hasRate = spanMs >= LEAST_RATE_SPAN_MS;
    const finished = then.requestsLeft - now.requestsLeft;
    const atThisRateMs = hasRate && finished > 0 ? (now.requestsLeft * spanMs) / finished : 0;
    const pauseMs = isPaused ? waitLeftMs({ waiting, wallMs }) : 0;
    const timeToGoMs = Math.max(status.timeNeededMs, pauseMs + atThisRateMs);
    return {
      ...{ total, done, failed: failed - this.#dueAgainCount, unknown, waiting, limits, stopping, inFlight, wallMs },
      steps: countSteps(this.#ledger),
      rowsPerSecond: hasRate && pauseMs < LINGER_MS ? (Math.max(0, done - then.done) * 1000) / spanMs : undefined,
      timeToGoMs: timeToGoMs > 0 && Number.isFinite(timeToGoMs) ? timeToGoMs : undefined,
    };
  }

  /** Returns the mark at the far end of the window. */
  #mark(now: Mark): Mark {
    // Until the engine has counted its queue, there is nothing to measure from.
    if (this.#marks[0]?.requestsLeft === 0) this.#marks.length = 0;
    if (this.#marks.length === 0 || now.done !== this.#last?.done) this.#marks.push(now);
    this.#last = now;
    const isOld = (mark = now): boolean =>
      now.workedMs - mark.workedMs >= RATE_WINDOW_MS && now.done - mark.done >= RATE_ROWS;
    while (isOld(this.#marks[1])) this.#marks.shift();
    return this.#marks[0] ?? now;
  }
}
