import type { Request } from '../exchange.js';
import { withKey } from '../journal/keys.js';
import type { Ledger } from '../journal/ledger.js';
import type { Lanes, WorkLane } from '../lanes/lanes.js';
import type { PreparedRow, PreparedRows } from '../request/prepared-row.js';
import { packRequest } from './packs.js';
import type { Step } from './step.js';
import type { Hop } from './task.js';

/** One step's request for a row, or for the rows that share it. */
export interface Call {
  readonly step: Step;
  /** Counted from 0. Several are a pack, or equal reads. */
  readonly rows: readonly number[];
  /** The rows' own, or the step's. */
  readonly entries: readonly number[];
  /** The first row's. */
  readonly prepared: PreparedRow;
}

/** What the check of the input found out about each row. */
export interface RowLanes {
  readonly lanes: Lanes;
  laneOf(row: number): WorkLane;
  costOf(row: number): number;
}

/** Gives requests their keys, lanes and weights. */
export class Hops {
  constructor(
    readonly prepared: PreparedRows,
    readonly rowIndex: RowLanes,
    readonly ledger: Ledger,
    readonly packs: boolean,
  ) {}

  /** What a call sends first. */
  of({ step, rows, entries, prepared }: Call): Hop {
    const { rowIndex } = this;
    const [row = 0] = rows;
    const isStep = step.name !== '';
    const envelope = this.packs ? this.prepared.envelope : undefined;
    const members = envelope ? rows.map((member) => this.prepared.preparedAt(member)) : [prepared];
    const { request, keyTag, key } = withKey(
      envelope ? packRequest(prepared.request, members, envelope) : prepared.request,
      this.ledger,
      entries,
      { header: step.options.keyHeader, ownKey: prepared.ownKey, envelope: envelope?.source },
    );
    const packCost = envelope ? members.reduce((sum, member) => sum + (member.cost ?? 0), 0) : 0;
    return {
      row,
      entries,
      request,
      policy: step.policy,
      lane: isStep ? this.#laneOf(prepared) : rowIndex.laneOf(row),
      cost: isStep ? this.#costOf(prepared) : packCost || rowIndex.costOf(row),
      tokens: members.reduce((sum, member) => sum + member.tokens, 0),
      keyTag,
      key,
      idempotent: prepared.idempotent,
      foreign: prepared.foreign || undefined,
      // A copy that only changes a member is far quicker than one that adds it.
      token: undefined,
    };
  }

  /** A read on a row's behalf that leaves the row's state as it is. */
  aside(row: number, { policy }: Step, prepared: PreparedRow): Hop {
    const { request, tokens, foreign } = prepared;
    const [lane, cost] = [this.#laneOf(prepared), this.#costOf(prepared)];
    return {
      row,
      entries: [],
      request,
      policy,
      lane,
      cost,
      tokens,
      keyTag: 0,
      idempotent: false,
      foreign: foreign || undefined,
    };
  }

  /** The lane of a request that a redirect has led `hop` to. */
  laneAfter({ row, foreign, idempotent }: Hop, request: Request): WorkLane {
    const traits = foreign ? { quotaKey: undefined, credential: '', model: '' } : this.prepared.preparedAt(row);
    return this.rowIndex.lanes.laneFor(request, { ...traits, idempotent });
  }

  #laneOf(prepared: PreparedRow): WorkLane {
    return this.rowIndex.lanes.laneFor(prepared.request, prepared);
  }

  #costOf({ cost, request }: PreparedRow): number {
    return cost ?? this.rowIndex.lanes.ruleFor(request)?.cost ?? 1;
  }
}
