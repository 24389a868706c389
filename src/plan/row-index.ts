import { Column } from '../collections/column.js';
import type { Fault } from '../exchange.js';
import { Fingerprints } from '../journal/fingerprints.js';
import { Lanes, type RouteRule, type Traits, type WorkLane } from '../lanes/lanes.js';
import type { StatedLimits } from '../pacing/pacer.js';
import type { PreparedRow, PreparedRows } from '../request/prepared-row.js';
import { digest } from '../scripts/keys.js';
import { formatCount, formatDuration, type Rate } from '../text/units.js';

export interface RowIndexOptions {
  readonly idempotent: boolean;
  readonly routes: readonly RouteRule[];
  readonly statedFor: (origin: string) => StatedLimits;
  /** From 1. */
  readonly shard: { readonly index: number; readonly count: number } | undefined;
  /** What a feature has against a row, if anything. */
  readonly objection?: (job: PreparedRow) => Fault | undefined;
}

export function traitsOf(job: PreparedRow, allIdempotent: boolean): Traits {
  const { quotaKey, credential, model } = job;
  return { quotaKey, credential, model, idempotent: allIdempotent || job.ownKey !== undefined };
}

/** The check of the whole file, and the few numbers that it leaves behind for each row. Rows count from 0. */
export class RowIndex {
  readonly rowCount: number;
  readonly fingerprints = new Fingerprints();
  readonly faults = new Map<number, Fault>();
  readonly lanes: Lanes;
  readonly #laneOfDraft: readonly WorkLane[];
  readonly #drafts = new Column(Uint32Array);
  /** Less one, so that the usual cost takes no room. */
  readonly #extraCosts = new Column(Float64Array);
  readonly #tokens = new Column(Float64Array);
  readonly #nextInGroup = new Column(Uint32Array);
  readonly #grouped = new Column(Uint8Array);
  readonly #foreign = new Column(Uint8Array);

  constructor(prepared: PreparedRows, options: RowIndexOptions) {
    this.lanes = new Lanes(options.routes);
    const lastOfGroup = new Map<string, number>();
    let row = 0;
    for (const { fingerprint, group, prepared: job, fault } of prepared.check()) {
      this.fingerprints.set(row, fingerprint, undefined);
      if (group !== undefined) {
        const before = lastOfGroup.get(group);
        if (before !== undefined) this.#nextInGroup.set(before, row);
        lastOfGroup.set(group, row);
        this.#grouped.set(row, 1);
      }
      if (options.shard) {
        // By the row's content, and never by its place, which changes when the file is sorted.
        const draw = group === undefined ? (fingerprint[0] ?? 0) : Number.parseInt(digest(group).slice(0, 8), 16);
        if (draw % options.shard.count !== options.shard.index - 1) this.#foreign.set(row, 1);
      }
      const problem = job ? this.#measure(row, job, options) : fault;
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
    return this.#grouped.get(row) === 1;
  }

  /** It is another shard's. */
  isForeign(row: number): boolean {
    return this.#foreign.get(row) === 1;
  }

  nextInGroup(row: number): number | undefined {
    return this.#nextInGroup.get(row) || undefined;
  }

  #measure(row: number, job: PreparedRow, options: RowIndexOptions): Fault | undefined {
    const rule = this.lanes.ruleFor(job.request);
    const cost = job.cost ?? rule?.cost ?? 1;
    const { limits, tokenLimits } = options.statedFor(job.request.origin);
    const fault =
      neverFits(cost, limits, 'a cost of', '--limit') ??
      neverFits(job.tokens, tokenLimits, 'a token count of', '--token-limit') ??
      options.objection?.(job);
    if (fault) return fault;
    this.#drafts.set(row, this.lanes.draft(job.request, traitsOf(job, options.idempotent), rule));
    this.weigh(row, cost, job.tokens);
    return undefined;
  }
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
