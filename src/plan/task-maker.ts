import type { Clock, Random } from '../clock.js';
import type { Journal } from '../journal/journal.js';
import { judge } from '../judge/judge.js';
import { replyPolicyOf } from '../judge/policy.js';
import { isFault, type PreparedRows } from '../request/prepared-row.js';
import type { ScriptContext, ScriptOptions } from '../scripts/context.js';
import { type RowScript, sendOnce } from '../scripts/doubts.js';
import { type Call, Hops } from '../scripts/hops.js';
import { OpenRow } from '../scripts/open-row.js';
import { openPollOf } from '../scripts/polls.js';
import { followingRedirects } from '../scripts/redirects.js';
import { send, sendPlain } from '../scripts/send.js';
import type { Step, StepOptions } from '../scripts/step.js';
import { runSteps } from '../scripts/steps.js';
import {
  type Exchange,
  type Fetch,
  type Hop,
  mayRepeat,
  type Script,
  type Task,
  type TaskResult,
  type TaskSource,
} from '../scripts/task.js';
import type { RowIndex } from './row-index.js';
import { measurerOf } from './totals.js';
import { Verifier } from './verifier.js';

export interface TaskOptions extends StepOptions, ScriptOptions {
  /** Empty for a job of one request. */
  readonly steps: readonly StepOptions[];
}

/** What scripts need of the outside world. */
export interface ScriptPorts extends Wrappers {
  readonly clock: Clock;
  readonly random: Random;
}

export interface Wrappers {
  /** Around each hop. */
  readonly bearer?: (fetch: Fetch) => Fetch;
  /** Around a whole chain of redirects. */
  readonly cache?: (fetch: Fetch, options: StepOptions) => Fetch;
}

function* sendHop(hop: Hop): Script<Exchange> {
  return yield hop;
}

/** Turns rows into tasks, with the features that the options ask for wrapped around them. */
export class TaskMaker {
  readonly #context: ScriptContext;
  readonly #first: Step;
  readonly #hasSteps: boolean;
  /** Each row is one request, and the judging of its reply. */
  readonly #isPlain: boolean;
  readonly #verifier: Verifier;

  constructor(
    readonly prepared: PreparedRows,
    readonly rowIndex: RowIndex,
    readonly journal: Journal,
    options: TaskOptions,
    ports: ScriptPorts,
  ) {
    const { pack, save, pages, poll, verifyUrl } = options;
    const hops = new Hops(prepared, rowIndex, journal.ledger, pack !== undefined);
    const steps = prepared.steps.map((facts, index): Step => {
      const own = options.steps[index] ?? options;
      const fetchAfresh = followingRedirects(ports.bearer?.(sendHop) ?? sendHop, {
        accept: own.accept,
        keyHeader: own.keyHeader,
        laneAfter: (hop, request) => hops.laneAfter(hop, request),
      });
      const policy = {
        ...replyPolicyOf(own, {
          pack,
          pages: own.pages,
          until: own.until,
          sums: own.sum,
          saves: own.save !== undefined,
        }),
        timeoutMs: own.timeoutMs,
        maxAttempts: own.isMaxAttemptsGiven ? own.maxAttempts : undefined,
        keyLifetimeMs: own.keyLifetimeMs,
        measure: measurerOf(own),
      };
      return {
        ...facts,
        index,
        options: own,
        policy,
        fetchAfresh,
        fetch: ports.cache?.(fetchAfresh, own) ?? fetchAfresh,
      };
    });
    const { clock, random } = ports;
    const taskOf = (rows: readonly number[]): Task => this.taskOf(rows);
    this.#context = { prepared, journal, clock, random, hops, steps, options, stepsLookedAt: new Set(), taskOf };
    this.#first = this.#stepAt(0);
    this.#hasSteps = options.steps.length > 0;
    this.#isPlain = !this.#hasSteps && !pack && !pages && !poll && save === undefined && verifyUrl === undefined;
    this.#verifier = new Verifier(this.#context, rowIndex);
  }

  taskOf(rows: readonly number[]): Task {
    const context = this.#context;
    const [index = 0] = rows;
    const entries = this.#entriesOf(rows);
    if (this.#isPlain && !this.journal.ledger.hasOpenPoll(entries[0] ?? 0)) {
      return { row: index, entries, script: sendPlain(this.#callOf(rows, entries), context) };
    }
    const row = new OpenRow(context, index);
    let script: RowScript<TaskResult>;
    if (this.#hasSteps) script = runSteps(row);
    else if (rows.length === 1 && !context.options.pack) script = sendOnce(this.#callOf(rows, entries), row);
    else script = send(this.#callOf(rows, entries), row);
    return this.#verifier.taskOf({ row: index, entries, earlyAnswers: row.earlyAnswers }, script);
  }

  /** What these rows of a job without steps send first: their pack, or the request that they share. */
  firstHop(rows: readonly number[]): Hop {
    return this.#context.hops.of(this.#callOf(rows, this.#entriesOf(rows)));
  }

  /** For a row whose write may have been made: the rows that can go on with it as one task, if its script sees a way. */
  resumable(row: number): number[] | undefined {
    const { journal } = this;
    const { ledger } = journal;
    const entry = ledger.activeEntryOf(ledger.layout[row] ?? 0);
    // It was sent before the job had steps, none of which stands for that write.
    if (this.#hasSteps && ledger.steps.rowOf(entry) === undefined) return undefined;
    const step = this.#context.steps.find(({ name }) => !this.#hasSteps || name === ledger.steps.nameOf(entry));
    if (!step) return ledger.mayHaveActed(entry) ? undefined : [row];
    const poll = openPollOf(journal, entry, step);
    if (poll && poll.entries.length > 1) return this.#polledTogether(poll.entries, ledger.pollPlaceOf(entry));
    if (poll || (ledger.isDoubtful(entry) && step.options.verifyUrl !== undefined)) return [row];
    return this.#hasSteps && this.#mayGoAgain(row, step, entry) ? [row] : undefined;
  }

  /** Repeats the first request of an `ok` row, if that is a read, to see whether the account still works. */
  controlTask(row: number): Task | undefined {
    const step = this.#first;
    const templates = this.prepared.stepsAt(row)[0];
    const prepared = templates?.isDue() === true ? templates.prepare(() => undefined) : undefined;
    if (!prepared || isFault(prepared) || prepared.request.effect !== 'read' || this.#context.options.pack)
      return undefined;
    const hop = this.#context.hops.aside(row, step, prepared);
    function* control(): Script<TaskResult> {
      const { outcome, error } = judge(hop, yield* step.fetchAfresh(hop), step.options);
      return { answers: [{ entries: [], outcome, error }] };
    }
    return { row, entries: [], script: control() };
  }

  /** The rows of an invocation, and after them what it takes to verify those that are left in doubt. */
  source(rows: TaskSource): TaskSource {
    return this.#context.steps.some(({ options }) => options.verifyUrl !== undefined)
      ? this.#verifier.around(rows)
      : rows;
  }

  /** A pack's job answers for all its rows, so it is not asked after once one of them has been settled apart. */
  #polledTogether(entries: readonly number[], pollPlace: number): number[] | undefined {
    const { ledger } = this.journal;
    if (entries.some((entry) => ledger.pollPlaceOf(entry) !== pollPlace)) return undefined;
    const rows = entries.filter((entry) => ledger.isInLayout(entry)).map((entry) => ledger.rowIndexOf(entry));
    return rows.filter((row) => !this.rowIndex.faults.has(row));
  }

  /** A step in doubt goes again under its key, and one that the server took and a rule failed, once it is corrected. */
  #mayGoAgain(row: number, step: Step, entry: number): boolean {
    const { ledger } = this.journal;
    const templates = this.prepared.stepsAt(row)[step.index];
    if (this.#context.options.resendUnknown || !ledger.mayHaveActed(entry)) return true;
    if (!ledger.isDoubtful(entry)) return templates?.digest() !== ledger.steps.digestsOf(entry).identity;
    const preview = templates?.prepare();
    return preview !== undefined && !isFault(preview) && mayRepeat(preview) && !ledger.isApplied(entry);
  }

  #callOf(rows: readonly number[], entries: readonly number[]): Call {
    return { step: this.#first, rows, entries, prepared: this.prepared.preparedAt(rows[0] ?? 0) };
  }

  #entriesOf(rows: readonly number[]): number[] {
    const { layout } = this.journal.ledger;
    // Once optimised, `map` makes another kind of array, and all the code that has met the first is compiled again.
    const entries = rows.slice();
    for (let at = 0; at < rows.length; at++) entries[at] = layout[rows[at] ?? 0] ?? 0;
    return entries;
  }

  #stepAt(index: number): Step {
    const step = this.#context.steps[index];
    if (!step) throw new RangeError('a job has at least one step');
    return step;
  }
}
