import type { ScriptContext } from '../scripts/context.js';
import type { Doubt, VerifyVerdict } from '../scripts/doubts.js';
import type { OpenRow } from '../scripts/open-row.js';
import { idOf } from '../scripts/search-reply.js';
import type { Step } from '../scripts/step.js';
import type { Script, Task, TaskResult } from '../scripts/task.js';
import { ask, type Found, type QueryFinding } from '../scripts/verify-query.js';
import type { RowIndex } from './row-index.js';
import { StepRows } from './verify-rows.js';

/** A verdict, and whether it may yet change. */
export interface Ruling {
  readonly verdict: VerifyVerdict;
  /** The API may not have shown all that it has. It will have by this time. */
  readonly askAgainMs?: number;
  readonly lacksControl?: true;
}

/** By `Clock.nowMs`. */
interface Times {
  readonly notBeforeMs: number;
  /** When this invocation's last write ended. */
  readonly lastWriteMs: number;
}

/** Yields the queries that it wants asked, and goes on when all have ended. */
type Round<Result> = Generator<readonly Task[], Result>;

const QUERIES_AT_ONCE = 500;
/** Without `--verify-after`, a control that was written a moment ago is given this long to show. */
const CONTROL_PATIENCE_MS = 2000;
/** The journal's times are whole milliseconds. */
const ROUNDING_MS = 2;
const NOT_ASKED: QueryFinding = { kind: 'unclear', why: 'the query could not be sent' };

const WHY = {
  equal: 'another row has an equal query, so a record could belong to either. Make --verify-url tell rows apart',
  noControl: 'no row is ok yet, so --verify-url could not be seen to work. Resume when one is',
  several: 'the query finds several records. Narrow --verify-found',
  prior: 'the query finds a record, but also found one for a row that had not been sent, so it may be an older one',
  shared: "the query finds a record that may be another row's. Narrow --verify-found",
  edited: 'the query finds a record, which may be that of the row that this one was edited from',
  made: 'the query finds no record, though the server accepted the write',
  noWait: 'the query finds no record, but only with --verify-after can that mean that the write did not happen',
  changed: 'the query finds no record, but the request has changed since it was sent, so it may seek the wrong one',
  early: 'the query finds no record so far',
};

/** Decides what the API's answers prove about the writes of one step. Whatever falls short of proof stays in doubt. */
export class StepVerifier {
  /** The row whose query found each record, or null if several did. */
  readonly #finders = new Map<string, number | null>();
  /** Read once, since the wall clock may jump. */
  readonly #began: { readonly nowMs: number; readonly wallMs: number };

  constructor(
    readonly context: ScriptContext,
    readonly rowIndex: RowIndex,
    readonly step: Step,
  ) {
    this.#began = { nowMs: context.clock.nowMs(), wallMs: context.clock.wallMs() };
  }

  /** One ruling for each doubt. */
  *verify(doubts: readonly Doubt[], times: Times): Round<Ruling[]> {
    const rows = new StepRows(this.context, this.rowIndex, this.step, doubts);
    const forAll = (ruling: Ruling): Ruling[] =>
      doubts.map((doubt) => (rows.hasEqualQuery(doubt.row) ? unsettled(WHY.equal) : ruling));
    if (doubts.every(({ row }) => rows.hasEqualQuery(row))) return forAll(unsettled(WHY.equal));
    if (rows.controls.length === 0) return forAll({ ...unsettled(WHY.noControl), lacksControl: true });

    const askedMs = Math.max(this.context.clock.nowMs(), times.notBeforeMs);
    const controls = yield* this.#askAll(rows.controls, askedMs);
    const trouble = this.#controlTrouble(rows, controls, askedMs, times);
    if (trouble && (controls.some(({ kind }) => kind === 'several') || !controls.some(({ kind }) => kind === 'found')))
      return forAll(trouble);

    const findings = yield* this.#askAll(doubts.map(({ row }) => row));
    const records = findings.filter((finding) => finding.kind === 'found');
    const disbelief = records.length > 0 ? yield* this.#disbelief(rows, records) : undefined;
    const rulings = doubts.map((one, at): Ruling => {
      const finding = findings[at] ?? NOT_ASKED;
      if (rows.hasEqualQuery(one.row)) return unsettled(WHY.equal);
      if (finding.kind === 'unclear') return unsettled(finding.why);
      if (finding.kind === 'several') return unsettled(WHY.several);
      if (finding.kind !== 'found') return this.#ruleOnNone(one, askedMs, trouble);
      const why = disbelief?.(finding, one.row);
      return why ? unsettled(why) : { verdict: finding };
    });
    if (!rulings.some(({ verdict }) => verdict.kind === 'not-done')) return rulings;

    // A search that broke while we asked would say "none" of everything.
    const later = this.#controlTrouble(rows, yield* this.#askAll(rows.controls), Number.POSITIVE_INFINITY, times);
    return rulings.map((ruling) => (later && ruling.verdict.kind === 'not-done' ? later : ruling));
  }

  #ruleOnNone({ entry, wasMade, lost }: Doubt, askedMs: number, controlTrouble: Ruling | undefined): Ruling {
    const { verifyAfterMs } = this.step.options;
    if (verifyAfterMs === undefined) return unsettled(wasMade ? WHY.made : WHY.noWait);
    const { ledger } = this.context.journal;
    if (ledger.isKept(entry)) return unsettled(WHY.changed);
    const dueMs = (lost?.endedMs ?? this.#beforeBeginning(ledger.doubtOf(entry)?.endedMs)) + verifyAfterMs;
    if (askedMs < dueMs) return { ...unsettled(WHY.early), askAgainMs: dueMs };
    return wasMade ? unsettled(WHY.made) : (controlTrouble ?? { verdict: { kind: 'not-done' } });
  }

  /** Why the query has not been seen to work, unless each control found exactly one record. */
  #controlTrouble(
    rows: StepRows,
    findings: readonly QueryFinding[],
    askedMs: number,
    { lastWriteMs }: Times,
  ): Ruling | undefined {
    const at = findings.findIndex(({ kind }) => kind !== 'found');
    const [finding, control] = [findings[at], rows.controls[at]];
    if (!finding || !control) return undefined;
    const what =
      finding.kind === 'unclear'
        ? finding.why
        : `it finds ${finding.kind === 'none' ? 'no record' : 'several records'}`;
    const ruling = unsettled(
      `the query does not work for a row that is ok: ${what}. Check --verify-url and --verify-found`,
    );
    const patienceMs = this.step.options.verifyAfterMs ?? CONTROL_PATIENCE_MS;
    const entry = rows.entryOf(control.index) ?? 0;
    const shownMs = Math.max(lastWriteMs, this.#beforeBeginning(rows.endedWallMsOf(entry))) + patienceMs;
    return finding.kind === 'none' && askedMs < shownMs ? { ...ruling, askAgainMs: shownMs } : ruling;
  }

  /** A time from the journal by the monotonic clock, and no later than this invocation began. */
  #beforeBeginning(wallMs = this.#began.wallMs): number {
    return this.#began.nowMs - Math.max(0, this.#began.wallMs - wallMs - ROUNDING_MS);
  }

  /** Asks for the other rows that these records may belong to. Gives the reason not to believe a find, if there is one. */
  *#disbelief(rows: StepRows, records: readonly Found[]): Round<(found: Found, row: OpenRow) => string | undefined> {
    const { journal } = this.context;
    const unsent = yield* this.#askAll(rows.unsent);
    for (const [at, row] of rows.unsent.entries()) {
      if (unsent[at]?.kind === 'found' || unsent[at]?.kind === 'several')
        journal.append({ type: 'prior', query: rows.queryOf(row) ?? '' });
    }
    if (rows.hasPriorRecord()) return () => WHY.prior;

    const { named, unnamed, hasUnnamedGone } = rows.ownersOf(
      new Set(records.flatMap(({ record }) => idOf(record) ?? [])),
    );
    yield* this.#askAll([...rows.otherDoubts, ...unnamed]);
    const findings = yield* this.#askAll(named.flatMap(({ row }) => row ?? []));
    // A row with the same id is cleared only by finding a record of its own: ids may be counted for each parent.
    const taken = new Set<string | undefined>(
      named.flatMap(({ id, row }) => (row && findings.shift()?.kind === 'found' ? [] : id)),
    );
    return (found, { entry }) => {
      const isShared = marksOf(found).some((mark) => this.#finders.get(mark) === null);
      if (isShared || taken.has(idOf(found.record))) return WHY.shared;
      return hasUnnamedGone && journal.ledger.isAcceptedEdit(entry) ? WHY.edited : undefined;
    };
  }

  *#askAll(rows: readonly OpenRow[], notBeforeMs?: number): Round<QueryFinding[]> {
    const findings = rows.map(() => NOT_ASKED);
    const { step } = this;
    function* query(row: OpenRow, at: number): Script<TaskResult> {
      findings[at] = yield* ask(row, step, { notBeforeMs });
      return { answers: [] };
    }
    for (let from = 0; from < rows.length; from += QUERIES_AT_ONCE) {
      const some = rows.slice(from, from + QUERIES_AT_ONCE);
      yield some.map((row, at) => ({ row: row.index, entries: [], script: query(row, from + at) }));
    }
    for (const [at, finding] of findings.entries()) {
      const index = rows[at]?.index ?? 0;
      for (const mark of finding.kind === 'found' ? marksOf(finding) : []) {
        const finder = this.#finders.get(mark);
        this.#finders.set(mark, finder === undefined || finder === index ? index : null);
      }
    }
    return findings;
  }
}

/** Two finds are one record if they are equal, or have one id in one collection: a search may add a score to each. */
function marksOf({ record, collection }: Found): string[] {
  return [record, `${collection} ${idOf(record) ?? record}`];
}

function unsettled(why: string): Ruling {
  return { verdict: { kind: 'unsettled', why } };
}
