import type { Redis } from 'ioredis';
import type { Headers, Request } from '../../exchange.js';
import type { SendFault } from '../../http/sender.js';
import type { Backlog, Lane, LimitView, StatedLimits } from '../../pacing/pacer.js';
import type { WaitSource } from '../../waits.js';
import type { StandIns } from './stand-ins.js';

// What a coordinator and its workers say to each other. A session is a queue with a name of its own. Whenever Redis may
// have lost something, the coordinator begins another, so that nothing old can be run or believed.

/** Raise it when a release could misread another's jobs. */
export const PROTOCOL = 2;
export const QUEUE_PREFIX = 'ratebatch:queue';
/** The names of the open sessions. */
export const SESSIONS_KEY = 'ratebatch:sessions';
/** How often each side tells the other that it is there. */
export const BEAT_MS = 250;
/** A large reply can take this long to cross. */
export const QUEUE_TIMEOUT_MS = 10_000;

/** The flags that say how a request is sent and paced. No other reaches a worker. */
export const WORKER_FLAGS = [
  'timeout',
  'connectTimeout',
  'maxBody',
  'throttleIf',
  'accept',
  'retryOn',
  'doubtOn',
  'pace',
  'reserve',
  'maxWait',
  'jitter',
  'backoffBase',
  'backoffCap',
  'budget',
  'idempotencyHeader',
] as const;

/** What a worker needs to know of a batch. */
export interface BatchSpec {
  readonly protocol: number;
  /** The same in all the sessions of one coordinator. */
  readonly invocation: string;
  /** The name of the input file, for the worker's log. */
  readonly label: string;
  readonly origins: readonly string[];
  readonly flags: Readonly<Partial<Record<(typeof WORKER_FLAGS)[number], string | readonly string[]>>>;
  readonly standIns: StandIns;
}

/** `retry-now` is `running`, for a batch that is to ignore the pause that it finds. */
export type Phase = 'retry-now' | 'running' | 'stopping' | 'finished';

/** A job: one attempt at one request. Whether to try again is the coordinator's to decide. */
export interface RequestJob {
  readonly request: Omit<Request, 'secrets'>;
  /** `scope` is given only for a `--quota-key`, since otherwise it depends on the worker's credential. */
  readonly lane: Pick<Lane, 'route' | 'model' | 'partition' | 'cap'> & { readonly scope: string | undefined };
  readonly stated: StatedLimits;
  readonly cost: number;
  readonly tokens: number;
  /** One worker's part of what is still to send. */
  readonly backlog: Backlog;
  readonly scopeBacklog: Backlog;
}

export interface SentJob {
  readonly kind: 'sent';
  readonly sent: boolean;
  /** The body is in base64. */
  readonly reply?: {
    readonly status: number;
    readonly headers: Headers;
    readonly body: string;
    readonly truncated: boolean;
  };
  readonly fault?: SendFault;
  readonly tookMs?: number;
  /** How long it waited for its permit, and for what. */
  readonly waited?: { readonly source: WaitSource; readonly ms: number };
}

/** It was not sent, and its turn will not come for at least this long. */
export interface Returned {
  readonly kind: 'returned';
  readonly source: WaitSource;
  readonly forMs: number;
}

export type JobResult = SentJob | Returned;

/** A worker's word, renewed at each beat. */
export interface Heartbeat {
  readonly beat: number;
  readonly slots: number;
  /** Why it takes none of this batch's jobs, if it does not. */
  readonly objection?: string;
  readonly limits: readonly LimitView[];
  readonly timeNeededMs: number;
  readonly budgetKeys: readonly string[];
}

/** `session` is a hash of the spec and the phase, which expires unless the coordinator renews it. */
export function keysOf(name: string): Record<'session' | 'outcomes' | 'workers', string> {
  const prefix = `${QUEUE_PREFIX}:${name}`;
  return { session: `${prefix}:session`, outcomes: `${prefix}:outcomes`, workers: `${prefix}:workers` };
}

/** Removes all trace of a session. */
export async function purge(redis: Redis, name: string): Promise<void> {
  await redis.unlink(keysOf(name).session);
  for await (const keys of redis.scanStream({ match: `${QUEUE_PREFIX}:${name}:*`, count: 1000 })) {
    if (keys.length > 0) await redis.unlink(keys);
  }
  await redis.srem(SESSIONS_KEY, name);
}
