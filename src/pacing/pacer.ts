import type { Backoff } from '../retry/backoff.js';
import type { Signals } from '../signals/signals.js';
import type { Rate } from '../text/units.js';
import type { WaitSource } from '../waits.js';

/** Work that has not been sent yet. The engine keeps it current. */
export interface Backlog {
  requests: number;
  cost: number;
  tokens: number;
}

/** Requests that are alike as far as any quota can tell. The engine keeps a queue for each, and reuses the object. */
export interface Lane {
  readonly origin: string;
  /** The origin as it may be shown. */
  readonly host: string;
  /** Whose quotas these are: stands for the `--quota-key`, or else the origin and credential. Stable, and no secret. */
  readonly scope: string;
  /** The scope comes from `--quota-key`. */
  readonly keyed: boolean;
  /** The method and the shape of the path, such as `GET /repos/:id`. A host has a bounded number of them. */
  readonly route: string;
  /** The `model` named in the body, or empty. */
  readonly model: string;
  /** What `partitionOf` finds in the path: a part of the API that may have counters of its own. */
  readonly partition?: string | undefined;
  /** A limit on requests in flight, shared by the origin's lanes that give the same name. */
  readonly cap: { readonly name: string; readonly concurrency: number } | undefined;
  readonly backlog: Readonly<Backlog>;
  /** The backlog of all the lanes in the scope. */
  readonly scopeBacklog: Readonly<Backlog>;
}

export interface Demand {
  readonly lane: Lane;
  /** 1 unless the row or its route says otherwise. */
  readonly cost: number;
  /** The row's own figure, or an estimate from its body. */
  readonly tokens: number;
}

/** Why a request may not go yet. */
export interface Hold {
  /** The lane's `scope` or `origin`. Any reply under it makes the engine ask again. */
  readonly owner: string;
  /** Names the obstacle within its owner. Lanes held at one gate queue up, and only the first is asked again. */
  readonly gate: string;
  /** When to ask again. Infinity if only a reply can help. */
  readonly untilMs: number;
  /** When to ask again instead, if the wait may end sooner with no reply to say so. */
  readonly recheckMs?: number;
  readonly source: WaitSource;
}

/**
 * How a request ended. `unsent` never reached the server; `lost` may have, and got no reply; `row-at-fault` was refused
 * for its own sake while others got through. None of the three says anything about a limit.
 */
export type Feedback = { readonly status: number; readonly signals: Signals } | 'unsent' | 'lost' | 'row-at-fault';

export interface Permit {
  /** Called exactly once. */
  settle(feedback: Feedback, nowMs: number): void;
}

/** A server's wait, in the form that outlives the process. */
export interface Pause {
  readonly scope: string;
  /** The routes that it covers, in the pacer's own terms. Absent for the whole scope. */
  readonly routes?: readonly string[];
  readonly untilWallMs: number;
  readonly source: WaitSource;
}

/** A limit as the pacer now understands it, for people to read. */
export interface LimitView {
  readonly host: string;
  /** The resource, policy or model, or empty. */
  readonly name: string;
  readonly unit: string;
  readonly basis: 'advertised' | 'learned' | 'stated';
  readonly limit: number | null;
  readonly windowMs: number | null;
  readonly remaining: number | null;
  readonly resetMs: number | null;
}

/** Decides when requests may go. Every `nowMs` is from `Clock.nowMs`. */
export interface Pacer {
  /** What keeps this request from going now, if anything. Spends nothing, so it may be asked any number of times. */
  hold(demand: Demand, nowMs: number): Hold | undefined;
  /** Spends for a request that leaves now. Only straight after `hold` found nothing. */
  take(demand: Demand, nowMs: number): Permit;
  /** The limits of the few scopes used last. */
  limits(nowMs: number): LimitView[];
  /** The least time that the limits allow for the backlogs of these lanes. */
  timeNeededMs(lanes: readonly Lane[], nowMs: number): number;
  /** Set by the engine. A pacer that learns things from elsewhere calls it to be asked again about an owner. */
  onChange?: (owner: string) => void;
}

export interface StatedLimits {
  readonly qps: number | undefined;
  readonly burst: number;
  readonly limits: readonly Rate[];
  readonly tokenLimits: readonly Rate[];
  readonly concurrency: number | undefined;
}

/** A request of an earlier invocation that may have reached the server. */
export interface EarlierSend {
  /** The lane's `scope` if it is keyed, and else its `host`. */
  readonly owner: string;
  /** When its reply came, or the latest that it can have left. */
  readonly atWallMs: number;
  readonly cost: number;
  readonly tokens: number;
  readonly throttled: boolean;
}

export interface PacingOptions {
  /** The limits that the flags and the config file state for an origin. */
  readonly statedFor: (origin: string) => StatedLimits;
  readonly concurrency: number;
  readonly pace: 'steady' | 'burst';
  readonly reserve: { readonly count: number } | { readonly share: number } | undefined;
  /** Minutes after local midnight. `to` may come before `from`. */
  readonly onlyBetween: { readonly fromMinute: number; readonly toMinute: number } | undefined;
  readonly backoff: Backoff;
  /** `--max-wait`. A quota that resets later than this is spent at once, since the run will not wait for it. */
  readonly maxWaitMs?: number;
  /** Pauses from earlier invocations. */
  readonly pauses: readonly Pause[];
  /** Told of each server's wait that is worth remembering. */
  readonly onPause: (pause: Pause) => void;
  /** What earlier invocations sent, about oldest first. Asked once for each set of stated limits. */
  readonly earlierSends?: () => Iterable<EarlierSend>;
  /** Told in a plain sentence, once for each host and cause, when a header is overruled. */
  readonly onNotice?: (message: string) => void;
}
