/** The limiters that simulated servers enforce. They share no code with the client, so that they can catch it out. */

export interface LimiterSpec {
  kind: 'fixed' | 'first-request' | 'sliding' | 'weighted' | 'bucket';
  limit: number;
  windowMs: number;
  /** How far into its window a `fixed` or `weighted` limiter is at time 0. */
  phaseMs?: number;
  /** The size of a bucket, if it is not `limit`. */
  burst?: number;
  /** The share of the allowance that other programs spend, evenly. */
  rivals?: number;
  unit?: 'requests' | 'tokens';
  hidden?: boolean;
  /** Another limiter takes over at this time. */
  change?: { atMs: number; limit: number };
}

export interface RowState {
  limit: number;
  remaining: number;
  resetMs: number;
  /** How long the cost has to wait. */
  waitMs: number;
}

export interface Limiter {
  look(nowMs: number, cost: number): RowState;
  spend(nowMs: number, cost: number): void;
}

function fixed({ kind, limit, windowMs, phaseMs = 0, rivals = 0 }: LimiterSpec): Limiter {
  let endMs = kind === 'fixed' ? -phaseMs : 0;
  let ours = 0;
  return {
    look(nowMs, cost) {
      if (nowMs >= endMs) {
        endMs = kind === 'fixed' ? endMs + (Math.floor((nowMs - endMs) / windowMs) + 1) * windowMs : nowMs + windowMs;
        ours = 0;
      }
      const resetMs = endMs - nowMs;
      // Rivals are never refused: they are owed their whole share, so we cannot gain by being first.
      const theirs = Math.floor(limit * rivals * (1 - resetMs / windowMs));
      const remaining = Math.max(0, limit - ours - theirs);
      return { limit, remaining, resetMs, waitMs: cost > remaining ? resetMs : 0 };
    },
    spend(_nowMs, cost) {
      ours += cost;
    },
  };
}

/** Reset is when the oldest request leaves. */
function sliding({ limit, windowMs, rivals = 0 }: LimiterSpec): Limiter {
  const log: { endMs: number; cost: number }[] = [];
  let first = 0;
  let used = Math.floor(limit * rivals);
  return {
    look(nowMs, cost) {
      for (; first < log.length && log[first].endMs <= nowMs; first++) used -= log[first].cost;
      let waitMs = 0;
      for (let at = first, over = used + cost - limit; over > 0; over -= log[at++].cost) waitMs = log[at].endMs - nowMs;
      return {
        limit,
        remaining: limit - used,
        resetMs: first < log.length ? log[first].endMs - nowMs : windowMs,
        waitMs,
      };
    },
    spend(nowMs, cost) {
      log.push({ endMs: nowMs + windowMs, cost });
      used += cost;
    },
  };
}

/** The usual approximation of a sliding window: this window's count, and a fading part of the last one's. */
function weighted({ limit, windowMs, phaseMs = 0 }: LimiterSpec): Limiter {
  let endMs = windowMs - phaseMs;
  let [previous, current] = [0, 0];
  return {
    look(nowMs, cost) {
      for (; nowMs >= endMs; endMs += windowMs) [previous, current] = [current, 0];
      const resetMs = endMs - nowMs;
      const over = (previous * resetMs) / windowMs + current + cost - limit;
      const intoNextMs = ((current + cost - limit) / current) * windowMs;
      const waitMs = over <= 1e-9 ? 0 : current + cost > limit ? resetMs + intoNextMs : (over / previous) * windowMs;
      return { limit, remaining: Math.max(0, Math.floor(cost - over)), resetMs, waitMs };
    },
    spend(_nowMs, cost) {
      current += cost;
    },
  };
}

/** Reset is when the bucket is full. */
function bucket({ limit, windowMs, burst = limit, rivals = 0 }: LimiterSpec): Limiter {
  const perMs = limit / windowMs;
  let tokens = burst;
  let lastMs = 0;
  return {
    look(nowMs, cost) {
      tokens = Math.min(burst, tokens + (nowMs - lastMs) * perMs * (1 - rivals));
      lastMs = nowMs;
      const waitMs = tokens + 1e-9 >= cost ? 0 : (cost - tokens) / (perMs * (1 - rivals));
      return { limit: burst, remaining: Math.floor(tokens + 1e-9), resetMs: (burst - tokens) / perMs, waitMs };
    },
    spend(_nowMs, cost) {
      tokens -= cost;
    },
  };
}

export function createLimiter(spec: LimiterSpec): Limiter {
  const create = { fixed, 'first-request': fixed, sliding, weighted, bucket }[spec.kind];
  const before = create(spec);
  if (!spec.change) return before;
  const { atMs, limit } = spec.change;
  const after = create({ ...spec, limit });
  const at = (nowMs: number) => (nowMs < atMs ? before : after);
  return { look: (nowMs, cost) => at(nowMs).look(nowMs, cost), spend: (nowMs, cost) => at(nowMs).spend(nowMs, cost) };
}
