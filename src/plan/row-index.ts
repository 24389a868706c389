import { Column } from '../collections/column.js';
import type { Fault } from '../exchange.js';
import { Fingerprints } from '../journal/fingerprints.js';
import { Lanes, type RouteRule, type Traits, type WorkLane } from '../lanes/lanes.js';
import type { StatedLimits } from '../pacing/pacer.js';
import type { CheckedRow, PreparedRow, PreparedRows } from '../request/prepared-row.js';
import { digest } from '../text/digest.js';
import { formatCount, formatDuration, type Rate } from '../text/units.js';
import { idFactsOf } from './ids.js';

const GROUPED = 1;
const FOREIGN = 2;

export interface RowIndexOptions {
  readonly sync: boolean;
  readonly routes: readonly RouteRule[];
  readonly statedFor: (origin: string) => StatedLimits;
  /** From 1. */
  readonly shard: { readonly index: number; readonly count: number } | undefined;
  /** What a feature has against a row, if anything. */
  readonly objection?: (job: PreparedRow) => Fault | undefined;
}

function traitsOf(job: PreparedRow, allIdempotent: boolean): Traits {
  const { quotaKey, credential, model } = job;
  return { quotaKey, credential, model, idempotent: allIdempotent || job.idempotent };
}

/** The check of the whole file, and the few numbers that it leaves behind for each row. Rows count from 0. */
export class RowIndex {
  readonly rowCount: number;
  readonly fingerprints = new Fingerprints();
  /** For the few rows whose cells format 1 read otherwise. */
  formerFingerprints: Fingerprints | undefined;
  /** The first valid row whose request is no `set`. */
  firstOtherThanSet: number | undefined;
  readonly faults = new Map<number, Fault>();
  readonly lanes: Lanes;
  readonly #laneOfDraft: readonly WorkLane[];
  readonly #drafts = new Column(Uint32Array);
  /** Less one, so that the usual cost takes no room. */
  readonly #extraCosts = new Column(Float64Array);
  readonly #tokens = new Column(Float64Array);
  readonly #nextInGroup = new Column(Uint32Array);
  readonly #marks = new Column(Uint8Array);

  constructor(prepared: PreparedRows, options: RowIndexOptions) {
    this.lanes = new Lanes(options.routes);
    const lastOfGroup = new Map<string, number>();
    let row = 0;
    for (const checked of prepared.check()) {
      const { group } = checked;
      this.#identify(row, checked);
      if (group !== undefined) {
        const before = lastOfGroup.get(group);
        if (before !== undefined) this.#nextInGroup.set(before, row);
        lastOfGroup.set(group, row);
        this.#mark(row, GROUPED);
      }
      if (options.shard && drawOf(checked, options) % options.shard.count !== options.shard.index - 1)
        this.#mark(row, FOREIGN);
      const problem = checked.prepared ? this.#measure(row, checked.prepared, checked.steps, options) : checked.fault;
      if (problem) this.faults.set(row, problem);
      row += 1;
    }
    this.rowCount = row;
    this.#laneOfDraft = this.lanes.settle();
  }

  /** Only for a valid row. */
  laneOf(row: number): WorkLane {
    const lane = this.#laneOfDraft[this.#drafts.get(row)];
    if (!lane) throw new RangeError(`row ${row + 1} has no lane`);
    return lane;
  }

  costOf(row: number): number {
    return this.#extraCosts.get(row) + 1;
  }

  tokensOf(row: number): number {
    return this.#tokens.get(row);
  }

  /** The first row of a pack weighs as much as the pack. */
  weigh(row: number, cost: number, tokens: number): void {
    this.#extraCosts.set(row, cost - 1);
    this.#tokens.set(row, tokens);
  }

  isGrouped(row: number): boolean {
    return (this.#marks.get(row) & GROUPED) !== 0;
  }

  /** It is another shard's. */
  isForeign(row: number): boolean {
    return (this.#marks.get(row) & FOREIGN) !== 0;
  }

  nextInGroup(row: number): number | undefined {
    return this.#nextInGroup.get(row) || undefined;
  }

  #identify(row: number, checked: CheckedRow): void {
    const { fingerprint, formerFingerprint, id, idDigest } = checked;
    this.fingerprints.set(row, fingerprint, idDigest === 0 ? undefined : idFactsOf(id ?? '', checked));
    if (!formerFingerprint) return;
    this.formerFingerprints ??= new Fingerprints();
    this.formerFingerprints.set(row, formerFingerprint);
  }

  #measure(row: number, first: PreparedRow, steps: CheckedRow['steps'], options: RowIndexOptions): Fault | undefined {
    const fault = options.objection?.(first);
    if (fault) return fault;
    if (first.request.effect !== 'set') this.firstOtherThanSet ??= row;
    // The row waits in the lane of its first step. The others are drafted so that their routes are seen whole.
    for (const [at, one] of (steps ? [first, ...steps.filter((step) => step && step !== first)] : [first]).entries()) {
      if (!one) continue;
      const rule = this.lanes.ruleFor(one.request);
      const cost = one.cost ?? rule?.cost ?? 1;
      const { limits, tokenLimits } = options.statedFor(one.request.origin);
      const misfit =
        neverFits(cost, limits, 'a cost of', '--limit') ??
        neverFits(one.tokens, tokenLimits, 'a token count of', '--token-limit');
      if (misfit) return misfit;
      const draft = this.lanes.draft(one.request, traitsOf(one, false), rule);
      if (at > 0) continue;
      this.#drafts.set(row, draft);
      this.weigh(row, cost, one.tokens);
    }
    return undefined;
  }

  #mark(row: number, mark: number): void {
    this.#marks.set(row, this.#marks.get(row) | mark);
  }
}

/** What deals a row to a shard: its content, and never its place, which changes when the file is sorted. */
function drawOf({ group, fingerprint, formerFingerprint, idDigest }: CheckedRow, { sync }: RowIndexOptions): number {
  if (group !== undefined) return Number.parseInt(digest(group).slice(0, 8), 16);
  // One shard must see every request for an id, to know which was the last.
  return sync ? idDigest : ((formerFingerprint ?? fingerprint)[0] ?? 0);
}

function neverFits(amount: number, rates: readonly Rate[], what: string, flag: string): Fault | undefined {
  const rate = rates.find(({ count }) => amount > count);
  if (!rate) return undefined;
  const limit = `${flag} ${rate.count}/${formatDuration(rate.windowMs)}`;
  return {
    code: 'never-fits',
    message: `${what} ${formatCount(amount)} can never fit in ${limit}. Raise the limit, or make the row smaller`,
  };
}
