import type { Fault, Reply, Request } from '../exchange.js';
import type { Download } from '../http/sender.js';
import type { Answer, Savings, Stop } from '../journal/records.js';
import type { Assessment } from '../judge/assess.js';
import type { ReplyPolicy } from '../judge/policy.js';
import type { WorkLane } from '../lanes/lanes.js';

/** How a request is sent, and how its replies are read. The rows of one step share one. */
export interface HopPolicy extends ReplyPolicy {
  readonly timeoutMs: number;
  /** Only if the user gave it. */
  readonly maxAttempts: number | undefined;
  readonly keyLifetimeMs: number;
  /** What a reply adds to each total, as decimal text. */
  readonly measure?: (reply: Reply) => Readonly<Record<string, string>> | undefined;
}

/** One request that a task wants answered. The engine paces, journals and retries it. */
export interface Hop {
  /** The first of the rows that it is for, counted from 0. */
  readonly row: number;
  /** The journal entries that its intents and attempts are written under: the rows' own, or a step's. */
  readonly entries: readonly number[];
  readonly request: Request;
  readonly policy: HopPolicy;
  readonly lane: WorkLane;
  readonly cost: number;
  readonly tokens: number;
  /** Its idempotency key, as the journal may hold it. */
  readonly key?: string;
  /** For a `create`, it stands for the key and its header. Otherwise 0. */
  readonly keyTag: number;
  /** The API honours its key, so that even a `create` may be repeated when in doubt. */
  readonly idempotent: boolean;
  readonly download?: Download;
  /** A redirect, a later page or a poll, rather than another attempt at the row. */
  readonly follows?: true;
  /** The task's change has been made, and this only fetches its result. */
  readonly applied?: true;
  /** A redirect has led away from the origin that the user's credentials are for. */
  readonly foreign?: true;
  /** The first request of the chain of redirects that led here. */
  readonly redirectedFrom?: Request;
  /** Whether a reply from the cache will do. */
  readonly takesCached?: (stored: Reply) => boolean;
  /** From `--auth-command`. It signs the request at the last moment, each time that it is sent. */
  readonly token?: { sign(request: Request): Request; renew(): Promise<void> };
  /** It is not to be queued before this settles. */
  readonly ready?: Promise<void>;
  /** It waits until then, by `Clock.nowMs`, and holds no slot meanwhile. */
  readonly notBeforeMs?: number;
}

/** Whether it may be sent again though the server may have acted on it. */
export function mayRepeat({ request: { effect }, idempotent }: Pick<Hop, 'request' | 'idempotent'>): boolean {
  return effect === 'read' || effect === 'set' || idempotent;
}

/** What came of a hop, once the engine has stopped trying. */
export interface Exchange {
  /** As it was last sent. */
  readonly request: Request;
  readonly reply: Reply | undefined;
  /** Set when the reply, if there is one, is not the server's final word. */
  readonly fault: Fault | undefined;
  /** What the last attempt came to. */
  readonly assessment?: Assessment;
  /** The write of the hop's entries may have been made, by this attempt or an earlier one. */
  readonly doubtful: boolean;
  /** Why an earlier attempt at this hop may have reached the server unanswered, even if it only read. */
  readonly lost?: Fault;
  /** When the last attempt left and when it ended, by `Clock.nowMs`. Absent if nothing was sent. */
  readonly sentMs?: number;
  readonly endedMs?: number;
  /** The wait that the reply asks for. */
  readonly retryAfterMs?: number;
  /** It has been made. */
  readonly applied?: true;
  readonly finalUrl?: string;
  readonly thrift?: Savings;
}

/** Yields the hops that it wants made, and is given back what came of each. */
export type Script<Result> = Generator<Hop, Result, Exchange>;

/** Gets one request answered. Redirects, the cache and tokens each wrap another. */
export type Fetch = (hop: Hop) => Script<Exchange>;

export interface TaskResult {
  readonly answers: readonly Answer[];
  /** Tasks that take over the rows which have no answer. */
  readonly split?: readonly Task[];
  readonly thrift?: Savings;
}

/** The rows that one exchange answers. */
export interface Task {
  /** The first of them, counted from 0. */
  readonly row: number;
  readonly entries: readonly number[];
  readonly script: Script<TaskResult>;
  /**
   * Where the script puts answers that cannot wait for its end, such as a step's. When it next yields or returns, the
   * engine takes them out, and writes them in one record with the attempt that the script was given last.
   */
  readonly earlyAnswers?: Answer[];
}

/** The rows of an invocation, as the engine sees them. */
export interface TaskSource {
  /** Every lane so far. A redirect may add to them. */
  readonly lanes: readonly WorkLane[];
  /** The row that `take` would give from the front. */
  peek(lane: WorkLane): number | undefined;
  /** `depth` is how far down the lane's waiting rows, from 0 for the front to 1 for the back. */
  take(lane: WorkLane, depth: number): Task | undefined;
  /** Tells of an answer. Returns the lanes that it gave work to, and the answers that follow from it. */
  answered(answer: Answer): { readonly woken: readonly WorkLane[]; readonly answers: readonly Answer[] } | undefined;
  /** A task for rows that had failed in this invocation, and are `pending` again. */
  retake?(entries: readonly number[]): Task;
  /** A task, with no entries, that repeats the read of an `ok` row from a lane that is wanted. */
  controlTask?(isWanted: (lane: WorkLane) => boolean): Task | undefined;
  /** Asked when the engine has nothing left to do. It ends unless it is given something, and else asks again later. */
  whenIdle?(): { readonly tasks: readonly Task[]; readonly stop?: Stop } | undefined;
}
