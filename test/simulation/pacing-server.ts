import { seeded } from '../support/random.js';
import { createLimiter, type LimiterSpec, type RowState } from './pacing-limiters.js';

export interface ServerSpec {
  name: string;
  rows: number;
  limiters: LimiterSpec[];
  dialect: keyof typeof DIALECTS;
  /** The range of round trips. */
  latencyMs: [number, number];
  concurrency: number;
  skewMs?: number;
  refusalStatus?: number;
  /** Resets are reckoned as the reply leaves, after all the latency. */
  reckonsLate?: boolean;
  /** A refusal locks the client out for this long. */
  penaltyMs?: number;
  /** More requests at once than this are refused. */
  mostInFlight?: number;
  /** The share of requests refused by chance. */
  strays?: number;
  /** At these times, another program spends this share of what is left. */
  raids?: { atMs: number; share: number }[];
  /** The counter always shows this share of the limit, and a reset that is always as far off. */
  stuck?: { share: number; resetMs: number };
  /** The counter is brought up to date only this often. */
  staleMs?: number;
  /** The reset counts milliseconds where the dialect has seconds. */
  resetInMs?: boolean;
  /** Each node has the limiters to itself. A balancer takes them in turn. */
  nodes?: number;
  /** Each so-manyth row is refused whenever it comes. */
  failingRows?: { every: number; status: number };
  /** The client stands still for `forMs` in each `everyMs`. */
  freezes?: { everyMs: number; forMs: number };
  /** Everything is refused for this stretch. */
  spellMs?: [number, number];
  /** The share of requests and replies that are held up on their way, and the most that they are. */
  spikes?: { share: number; ms: number };
  /** The range of a row's tokens, and how many the server counts for each that the row declares. */
  tokens?: [number, number];
  tokenFactor?: number;
  /** What the server charges for a request, unknown to the client. */
  price?: number;
}

type Shown = RowState & Pick<LimiterSpec, 'windowMs' | 'unit'>;
type Dialect = (quotas: Shown[], waitMs: number, clockMs: number) => Record<string, string | number>;

const seconds = (ms: number) => Math.ceil(ms / 1000 - 1e-9);
const retryAfter = (waitMs: number) => (waitMs > 0 ? { 'retry-after': seconds(waitMs) } : {});
const tightest = (quotas: Shown[]) => quotas.reduce((one, other) => (other.remaining < one.remaining ? other : one));
const each = (quotas: Shown[], fields: (quota: Shown, unit: string) => object) =>
  Object.assign({}, ...quotas.map((quota) => fields(quota, quota.unit ?? 'requests')));
function trio(prefix: string, reset: (resetMs: number, clockMs: number) => string | number): Dialect {
  const names = ['limit', 'remaining', 'reset'].map((field) => `${prefix}-${field}`);
  return (quotas, waitMs, clockMs) => {
    const { limit, remaining, resetMs } = tightest(quotas);
    const headers: Record<string, string | number> = retryAfter(waitMs);
    for (const [index, value] of [limit, remaining, reset(resetMs, clockMs)].entries()) headers[names[index]] = value;
    return headers;
  };
}

const epochTrio = trio('x-ratelimit', (resetMs, clockMs) => seconds(clockMs + resetMs));

export const DIALECTS = {
  seconds: trio('ratelimit', seconds),
  'seconds-down': trio('x-ratelimit', (resetMs) => Math.floor(resetMs / 1000)),
  epoch: (quotas, _waitMs, clockMs) => epochTrio(quotas, 0, clockMs),
  'epoch-ms': trio('x-acme-rate-limit', (resetMs, clockMs) => Math.ceil(clockMs + resetMs)),
  fraction: trio('x-ratelimit', (resetMs) => (Math.ceil(resetMs) / 1000).toFixed(3)),
  policy: (quotas, waitMs) => ({
    'ratelimit-policy': quotas.map(({ limit, windowMs }, i) => `"q${i}";q=${limit};w=${seconds(windowMs)}`).join(', '),
    ratelimit: quotas.map(({ remaining, resetMs }, i) => `"q${i}";r=${remaining};t=${seconds(resetMs)}`).join(', '),
    ...retryAfter(waitMs),
  }),
  openai: (quotas) =>
    each(quotas, ({ limit, remaining, resetMs }, unit) => ({
      [`x-ratelimit-limit-${unit}`]: limit,
      [`x-ratelimit-remaining-${unit}`]: remaining,
      [`x-ratelimit-reset-${unit}`]: `${Math.ceil(resetMs) / 1000}s`,
    })),
  anthropic: (quotas, waitMs, clockMs) => ({
    ...each(quotas, ({ limit, remaining, resetMs }, unit) => ({
      [`anthropic-ratelimit-${unit}-limit`]: limit,
      [`anthropic-ratelimit-${unit}-remaining`]: remaining,
      [`anthropic-ratelimit-${unit}-reset`]: new Date(seconds(clockMs + resetMs) * 1000).toISOString(),
    })),
    ...retryAfter(waitMs),
  }),
  shopify: ([{ limit, remaining }], waitMs) => ({
    'x-shopify-shop-api-call-limit': `${limit - remaining}/${limit}`,
    ...retryAfter(waitMs),
  }),
  hubspot: ([{ limit, remaining, windowMs }]) => ({
    'x-hubspot-ratelimit-max': limit,
    'x-hubspot-ratelimit-remaining': remaining,
    'x-hubspot-ratelimit-interval-milliseconds': windowMs,
  }),
  laravel: ([{ limit, remaining }], waitMs, clockMs) => ({
    'x-ratelimit-limit': limit,
    'x-ratelimit-remaining': remaining,
    ...(waitMs > 0 && { 'x-ratelimit-reset': seconds(clockMs + waitMs), ...retryAfter(waitMs) }),
  }),
  'retry-after': (_quotas, waitMs) => retryAfter(waitMs),
  silent: () => ({}),
} satisfies Record<string, Dialect>;

/** Whether the client has to find the limit that binds from refusals alone. */
export function isBlind({ dialect, limiters, mostInFlight }: ServerSpec) {
  return dialect === 'silent' || dialect === 'retry-after' || !!mostInFlight || limiters.some(({ hidden }) => hidden);
}

export function rowTokens(spec: ServerSpec) {
  const random = seeded(`${spec.name} tokens`);
  return Array.from({ length: spec.rows }, () => (spec.tokens ? random.int(...spec.tokens) : 0));
}

/** Admits a request under all the limiters, or under none. */
function createGate(spec: ServerSpec, node: number, onRaid: (count: number) => void) {
  const shifted = (limiter: LimiterSpec) => ((limiter.phaseMs ?? 0) * (1 + node)) % limiter.windowMs;
  const limiters = spec.limiters.map((limiter) => createLimiter({ ...limiter, phaseMs: shifted(limiter) }));
  const raids = node === 0 ? [...(spec.raids ?? [])] : [];
  return (nowMs: number, tokens: number, onlyLooks = false) => {
    while (raids.length > 0 && nowMs >= raids[0].atMs) {
      const { atMs, share } = raids.shift();
      const count = Math.floor(limiters[0].look(atMs, 0).remaining * share);
      if (count > 0) limiters[0].spend(atMs, count);
      onRaid(count);
    }
    const costs = spec.limiters.map(({ unit }) =>
      unit === 'tokens' ? Math.round(tokens * (spec.tokenFactor ?? 1)) : (spec.price ?? 1),
    );
    const waitMs = Math.max(0, ...limiters.map((limiter, i) => limiter.look(nowMs, costs[i]).waitMs));
    if (waitMs === 0 && !onlyLooks) for (const [i, limiter] of limiters.entries()) limiter.spend(nowMs, costs[i]);
    const quotas: Shown[] = [];
    for (const [i, { hidden, windowMs, unit }] of spec.limiters.entries())
      if (!hidden) quotas.push(Object.assign(limiters[i].look(nowMs, 0), { windowMs, unit }));
    return { waitMs, quotas };
  };
}

const createGates = (spec: ServerSpec, onRaid = (_count: number) => {}) =>
  Array.from({ length: spec.nodes ?? 1 }, (_, node) => createGate(spec, node, onRaid));

export const alwaysFails = ({ failingRows }: ServerSpec, row: number) =>
  failingRows !== undefined && row % failingRows.every === failingRows.every - 1;

function spellLeftMsAt({ spellMs: [fromMs, toMs] = [0, 0] }: ServerSpec, nowMs: number) {
  return nowMs >= fromMs && nowMs < toMs ? toMs - nowMs : 0;
}

/** The time taken by a client that knows the server's state. It leaves rivals their share of a window, and raids what they took. */
export function idealMs(spec: ServerSpec, raided = 0) {
  const limiters = spec.limiters.map((limiter) =>
    limiter.kind === 'bucket' || !limiter.rivals
      ? limiter
      : { ...limiter, rivals: 0, limit: limiter.limit - Math.floor(limiter.limit * limiter.rivals) },
  );
  const gates = createGates({ ...spec, limiters, raids: [] });
  let served = 0;
  const latencyMs = (spec.latencyMs[0] + spec.latencyMs[1]) / 2;
  const freeAtMs = Array(Math.min(spec.concurrency, spec.mostInFlight ?? spec.concurrency)).fill(0);
  let nowMs = 0;
  for (const [row, tokens] of rowTokens({ ...spec, rows: spec.rows + raided }).entries()) {
    if (row < spec.rows && alwaysFails(spec, row)) continue;
    const admit = gates[served % gates.length];
    nowMs = Math.max(nowMs, freeAtMs[served % freeAtMs.length]);
    nowMs += spellLeftMsAt(spec, nowMs);
    for (let { waitMs } = admit(nowMs, tokens); waitMs > 0; { waitMs } = admit(nowMs, tokens)) nowMs += waitMs + 1e-6;
    freeAtMs[served++ % freeAtMs.length] = nowMs + latencyMs;
  }
  return nowMs + latencyMs / 2;
}

let lastDate = { second: 0, text: '' };

/** Formatting a date for each reply would take a tenth of a simulation's time. */
function httpDate(clockMs: number) {
  const second = Math.floor(clockMs / 1000);
  if (second !== lastDate.second) lastDate = { second, text: new Date(clockMs).toUTCString() };
  return lastDate.text;
}

interface Timeline {
  nowMs(): number;
  wallMs(): number;
  after(delayMs: number, callback: () => void): unknown;
}

/** A server on a virtual clock. Its limiters start with the first request. A frozen client reads its replies late. */
export function createServer(spec: ServerSpec, clock: Timeline, whenRead = (read: () => void): unknown => read()) {
  const random = seeded(spec.name);
  const gates = createGates(spec, (count) => {
    ledger.raided += count * (spec.nodes ?? 1);
  });
  const tokensOf = rowTokens(spec);
  /** `unavoidable` are the refusals by chance and those of rows that always fail. `refused` leaves them out. */
  const ledger = { requests: 0, refused: 0, unavoidable: 0, raided: 0, early: 0, spanMs: 0 };
  let turn = 0;
  let snapshot: { atMs: number; quotas: Shown[] } | undefined;
  let startMs: number | undefined;
  let lockedUntilMs = 0;
  let toldUntilMs = 0;
  let inFlight = 0;

  function judge(nowMs: number, tokens: number, isTurnedAway: boolean) {
    const admit = gates[turn++ % gates.length];
    if (isTurnedAway) return { ...admit(nowMs, 0, true), waitMs: 1 };
    const spellLeftMs = spellLeftMsAt(spec, nowMs);
    if (spellLeftMs > 0) return { ...admit(nowMs, 0, true), waitMs: spellLeftMs };
    if (nowMs < lockedUntilMs) return locked(nowMs);
    const verdict = admit(nowMs, tokens);
    if (verdict.waitMs === 0 || !spec.penaltyMs) return verdict;
    lockedUntilMs = nowMs + spec.penaltyMs;
    return locked(nowMs);
  }

  function locked(nowMs: number) {
    const waitMs = lockedUntilMs - nowMs;
    return { waitMs, quotas: [{ ...spec.limiters[0], remaining: 0, resetMs: waitMs, waitMs }] };
  }

  /** The counters as the server tells of them. */
  function told(quotas: Shown[], nowMs: number, waitMs: number) {
    if (!snapshot || nowMs >= snapshot.atMs + (spec.staleMs ?? 0) || waitMs > 0) snapshot = { atMs: nowMs, quotas };
    const { stuck, resetInMs } = spec;
    for (const [index, quota] of quotas.entries()) {
      quota.remaining = stuck ? Math.floor(quota.limit * stuck.share) : (snapshot.quotas[index] ?? quota).remaining;
      quota.resetMs = stuck?.resetMs ?? quota.resetMs;
      if (resetInMs) quota.resetMs = Math.ceil(quota.resetMs) * 1000;
    }
    return quotas;
  }

  /** `row` counts from 0. */
  function receive(row: number, respond: (status: number, headers: Record<string, string>) => void) {
    const [upMs, downMs] = [0, 0].map(
      () =>
        random.between(...spec.latencyMs) / 2 +
        (spec.spikes && random.chance(spec.spikes.share) ? random() * spec.spikes.ms : 0),
    );
    ledger.requests += 1;
    if (clock.nowMs() < toldUntilMs) ledger.early += 1;
    const isCrowded = inFlight >= (spec.mostInFlight ?? Number.POSITIVE_INFINITY);
    if (!isCrowded) inFlight += 1;
    clock.after(upMs, () => {
      startMs ??= clock.nowMs();
      const nowMs = clock.nowMs() - startMs;
      const fails = alwaysFails(spec, row);
      const isUnavoidable = fails || random.chance(spec.strays ?? 0);
      const verdict = judge(nowMs, tokensOf[row], isCrowded || isUnavoidable);
      const { waitMs } = verdict;
      const quotas = told(verdict.quotas, nowMs, waitMs);
      const workMs = spec.reckonsLate ? downMs : 0;
      const clockMs = clock.wallMs() + workMs + (spec.skewMs ?? 0);
      for (const quota of quotas) quota.resetMs = Math.max(0, quota.resetMs - workMs);
      const fields = DIALECTS[spec.dialect](quotas, isUnavoidable ? 0 : waitMs, clockMs);
      const headers: Record<string, string> = { date: httpDate(clockMs) };
      for (const name in fields) headers[name] = String(fields[name]);
      if (isUnavoidable) ledger.unavoidable += 1;
      else if (waitMs > 0) ledger.refused += 1;
      else ledger.spanMs = nowMs + downMs;
      clock.after(downMs, () => {
        if (!isCrowded) inFlight -= 1;
        const untilMs = clock.nowMs() + Number(headers['retry-after'] ?? 0) * 1000 - 0.01;
        whenRead(() => {
          toldUntilMs = Math.max(toldUntilMs, untilMs);
          respond(fails ? spec.failingRows.status : waitMs > 0 ? (spec.refusalStatus ?? 429) : 200, headers);
        });
      });
    });
  }
  return { ledger, receive };
}
