import type { Request } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import { type JudgeOptions, judge, wholeReply } from '../judge/judge.js';
import { type RowIndex, traitsOf } from '../plan/row-index.js';
import type { PreparedRow, PreparedRows } from '../request/prepared-row.js';
import { download } from './downloads.js';
import { tagOf, withKey } from './keys.js';
import { type PackOptions, packRequest, shouldSplit, unpack } from './packs.js';
import { type PageOptions, paginate } from './pages.js';
import { followingRedirects } from './redirects.js';
import type { Exchange, Fetch, Hop, Script, Task, TaskResult } from './task.js';

export interface TaskOptions extends JudgeOptions {
  readonly keyHeader: string;
  readonly idempotent: boolean;
  readonly pack: PackOptions | undefined;
  readonly pages: PageOptions | undefined;
}

/** The wrappers that need the outside world. */
export interface Wrappers {
  /** Around each hop. */
  readonly bearer?: (fetch: Fetch) => Fetch;
  /** Around a whole chain of redirects. */
  readonly cache?: (fetch: Fetch) => Fetch;
}

function* sendHop(hop: Hop): Script<Exchange> {
  return yield hop;
}

/** Turns rows into tasks, with the features that the flags ask for wrapped around them. */
export class TaskMaker {
  readonly #fetch: Fetch;

  constructor(
    readonly prepared: PreparedRows,
    readonly rowIndex: RowIndex,
    readonly journal: Journal,
    readonly options: TaskOptions,
    { bearer, cache }: Wrappers,
  ) {
    const { accept, keyHeader } = options;
    const redirecting = followingRedirects(bearer?.(sendHop) ?? sendHop, {
      accept,
      keyHeader,
      laneAfter: ({ row, foreign, safe }, request) => {
        const traits = traitsOf(prepared.preparedAt(row), false);
        const own = foreign ? { quotaKey: undefined, credential: '', model: '' } : traits;
        return rowIndex.lanes.laneFor(request, {
          ...own,
          idempotent: safe && (traits.idempotent || options.idempotent),
        });
      },
    });
    this.#fetch = cache?.(redirecting) ?? redirecting;
  }

  taskOf(rows: readonly number[]): Task {
    const entries = rows.map((row) => this.#entryOf(row));
    return { row: rows[0] ?? 0, entries, script: this.#script(rows, entries) };
  }

  /** What these rows send first: their pack, or the request that they share. */
  firstHop(rows: readonly number[], job: PreparedRow = this.prepared.preparedAt(rows[0] ?? 0)): Hop {
    const { keyHeader, pack } = this.options;
    const [row = 0] = rows;
    const lane = this.rowIndex.laneOf(row);
    const salt = this.journal.ledger.batch?.salt;
    const hopOf = (request: Request, seed: string, cost: number, tokens: number): Hop => {
      const keyed = withKey(request, keyHeader, job.ownKey, seed);
      return { row, request: keyed.request, keyTag: keyed.keyTag, lane, safe: lane.safe, cost, tokens };
    };
    if (!pack) return hopOf(job.request, `${salt} ${this.#entryOf(row)}`, this.rowIndex.costOf(row), job.tokens);
    const members = rows.map((member) => this.prepared.preparedAt(member));
    const sum = (amountOf: (member: PreparedRow) => number): number =>
      members.reduce((total, one) => total + amountOf(one), 0);
    // Another envelope, or other members, make another request, which needs another key.
    const seed = `${salt} pack ${tagOf('', pack.envelope.source)} ${rows.map((member) => this.#entryOf(member))}`;
    const cost = sum((member) => member.cost ?? 0) || this.rowIndex.costOf(row);
    return hopOf(
      packRequest(job.request, members, pack.envelope),
      seed,
      cost,
      sum((member) => member.tokens),
    );
  }

  *#script(rows: readonly number[], entries: readonly number[]): Script<TaskResult> {
    const { options, journal } = this;
    const { pack, pages, keyHeader } = options;
    const fetch = this.#fetch;
    const job = this.prepared.preparedAt(rows[0] ?? 0);
    const hop = this.firstHop(rows, job);
    const { method } = hop.request;
    const sharers = rows.length - 1;
    if (job.savePath !== undefined) return { answers: [yield* download(hop, entries, job.savePath, fetch, options)] };
    if (pages) {
      const { answers, thrift } = yield* paginate(hop, entries, {
        ...pages,
        fetch,
        journal,
        keyHeader,
        judging: options,
      });
      return { answers, thrift: sharers ? { ...thrift, dedupe: sharers } : thrift };
    }
    const exchange = yield* fetch(hop);
    if (!pack) {
      const answers = [judge(entries, method, exchange, wholeReply(exchange, options), options)];
      return { answers, thrift: sharers ? { ...exchange.thrift, dedupe: sharers } : exchange.thrift };
    }
    if (!shouldSplit(exchange, rows.length, hop.safe, options)) {
      return { answers: unpack(entries, method, exchange, pack.results, options), thrift: { batch: sharers } };
    }
    const half = Math.ceil(rows.length / 2);
    return { answers: [], split: [this.taskOf(rows.slice(0, half)), this.taskOf(rows.slice(half))] };
  }

  #entryOf(row: number): number {
    return this.journal.ledger.layout[row] ?? 0;
  }
}
