import { RecentDoubts } from '../health/doubt.js';
import { tooMuchDoubt } from '../health/stops.js';
import type { Stop } from '../journal/records.js';
import type { ScriptContext } from '../scripts/context.js';
import type { Doubt, RowScript } from '../scripts/doubts.js';
import type { Script, Task, TaskResult, TaskSource } from '../scripts/task.js';
import type { RowIndex } from './row-index.js';
import { type Ruling, StepVerifier } from './verify-step.js';

/** A row that has left the engine to wait for its verdict. */
interface Held {
  readonly doubt: Doubt;
  /** Goes on with its script. */
  readonly goOn: () => Task;
  /** How many rows ended since the doubt before it. */
  readonly rowsBefore: number;
  ruling?: Ruling;
}

/** More than the stop for doubt looks back over. */
const MAX_ROWS_REPLAYED = 100;

/**
 * Keeps the rows whose write is in doubt, and verifies them when nothing else is in flight: only then can it be told
 * that a record is no other row's. That is at the end, or else where the run would have stopped for doubt.
 */
export class Verifier {
  readonly #context: ScriptContext;
  readonly #stepVerifiers: readonly StepVerifier[];
  #held: Held[] = [];
  #round: Iterator<readonly Task[]> | undefined;
  /** No row is begun until the doubts are settled. */
  #isPaused = false;
  #allDoubts = new RecentDoubts();
  readonly #unsettledDoubts = new RecentDoubts();
  #rowsSinceDoubt = 0;
  #lastWriteMs = Number.NEGATIVE_INFINITY;

  constructor(context: ScriptContext, rowIndex: RowIndex) {
    this.#context = context;
    this.#stepVerifiers = context.steps.map((step) => new StepVerifier(context, rowIndex, step));
  }

  /** Where the script waits for a verdict, the task ends with no answer, and another goes on from there. */
  taskOf(task: Omit<Task, 'script'>, script: RowScript<TaskResult>): Task {
    return { ...task, script: this.#untilHeld(task, script) };
  }

  around(rows: TaskSource): TaskSource {
    return {
      get lanes() {
        return rows.lanes;
      },
      peek: (lane) => (this.#isPaused ? undefined : rows.peek(lane)),
      take: (lane, depth) => (this.#isPaused ? undefined : rows.take(lane, depth)),
      answered: (answer) => rows.answered(answer),
      retake: rows.retake?.bind(rows),
      controlTask: rows.controlTask?.bind(rows),
      whenIdle: () => this.#whenIdle(),
    };
  }

  *#untilHeld(task: Omit<Task, 'script'>, script: RowScript<TaskResult>): Script<TaskResult> {
    const { clock } = this.#context;
    let next = script.next();
    while (!next.done) {
      if (!('request' in next.value)) {
        this.#hold(next.value, () => this.taskOf(task, script));
        return { answers: [] };
      }
      const { request } = next.value;
      const exchange = yield next.value;
      if (request.effect !== 'read') this.#lastWriteMs = clock.nowMs();
      if (request.effect !== 'read' && !exchange.fault) this.#noteSureWrite();
      next = script.next(exchange);
    }
    return next.value;
  }

  #noteSureWrite(): void {
    const nowMs = this.#context.clock.nowMs();
    this.#rowsSinceDoubt += 1;
    this.#allDoubts.add(false, nowMs, nowMs);
  }

  #hold(doubt: Doubt, goOn: () => Task): void {
    this.#held.push({ doubt, goOn, rowsBefore: this.#rowsSinceDoubt });
    if (!doubt.lost) return;
    const { sentMs, endedMs } = doubt.lost;
    this.#rowsSinceDoubt = 0;
    if (this.#allDoubts.add(true, sentMs, endedMs)) this.#isPaused = true;
  }

  #whenIdle(): { tasks: readonly Task[]; stop?: Stop } | undefined {
    if (!this.#round && this.#held.length === 0) return undefined;
    this.#round ??= this.#verifyAll();
    const next = this.#round.next();
    if (!next.done) return { tasks: next.value };
    this.#round = undefined;
    return this.#release();
  }

  *#verifyAll(): Generator<readonly Task[]> {
    // Rows that were asked too early are all asked again at once, when the last of them is due.
    const notBeforeMs = this.#held.reduce((latest, { ruling }) => Math.max(latest, ruling?.askAgainMs ?? 0), 0);
    for (const verifier of this.#stepVerifiers) {
      const held = this.#held.filter(({ doubt }) => doubt.step === verifier.step);
      if (held.length === 0) continue;
      const doubts = held.map(({ doubt }) => doubt);
      const rulings = yield* verifier.verify(doubts, { notBeforeMs, lastWriteMs: this.#lastWriteMs });
      for (const [at, one] of held.entries()) one.ruling = rulings[at];
    }
  }

  /** Lets go of the rows whose ruling is final. One that lacks a control waits while other rows may yet give it one. */
  #release(): { tasks: readonly Task[]; stop?: Stop } {
    const isEarly = ({ ruling }: Held): boolean => ruling?.askAgainMs !== undefined;
    const isUnsettled = ({ ruling }: Held): boolean => ruling?.verdict.kind === 'unsettled';
    const hasProgress = this.#held.some((one) => isEarly(one) || !isUnsettled(one));
    const waits = (one: Held): boolean => isEarly(one) || (hasProgress && one.ruling?.lacksControl === true);
    const released = this.#held.filter((one) => !waits(one));
    this.#held = this.#held.filter(waits);
    let stop: Stop | undefined;
    for (const one of released) {
      one.doubt.verdict = one.ruling?.verdict;
      const stopForIt = this.#count(one, isUnsettled(one));
      stop ??= stopForIt;
    }
    if (this.#isPaused && !this.#held.some(isEarly)) {
      this.#isPaused = false;
      this.#allDoubts = new RecentDoubts();
    }
    return { tasks: released.map(({ goOn }) => goOn()), stop };
  }

  /** Applies the stop for doubt, to which a write that got settled is like any other. */
  #count({ doubt: { lost, step }, rowsBefore }: Held, isUnsettled: boolean): Stop | undefined {
    if (!lost) return undefined;
    const { sentMs, endedMs, shownOrigin, error } = lost;
    for (let count = Math.min(rowsBefore, MAX_ROWS_REPLAYED); count > 0; count--)
      this.#unsettledDoubts.add(false, sentMs, sentMs);
    const isTooMuch = this.#unsettledDoubts.add(isUnsettled, sentMs, endedMs);
    return isTooMuch && error ? tooMuchDoubt(shownOrigin, error, step.options.keyHeader) : undefined;
  }
}
