import type { EngineOptions } from '../engine/ports.js';
import { RatebatchError } from '../errors.js';
import type { Reply } from '../exchange.js';
import { readDistribution } from '../fleet/workers/distribution.js';
import { compileJsonPath, JsonDocument } from '../judge/json-path.js';
import { compileRule } from '../judge/rule.js';
import type { RouteRule } from '../lanes/lanes.js';
import type { PacingOptions, StatedLimits } from '../pacing/pacer.js';
import type { PlanOptions } from '../plan/plan.js';
import type { Env } from '../request/template.js';
import { JITTERS } from '../retry/backoff.js';
import { packObjection, readEnvelope } from '../scripts/packs.js';
import { parseBytes, parseDurationMs, parseRate } from '../text/units.js';
import { refuseConflicts } from './conflicts.js';
import { dashed, FLAGS, type FlagName, type Flags } from './flags.js';
import * as values from './values.js';

const MAX_CONCURRENCY = 10_000;
/** A reply has to fit in one string, several times over. */
const MAX_BODY_BYTES = 64 * 2 ** 20;
const NO_LIMIT = Number.POSITIVE_INFINITY;

/** What only the config file can say. */
export interface HostsAndRoutes {
  readonly hosts: readonly { readonly limits: Partial<StatedLimits>; matches(origin: string): boolean }[];
  readonly routes: readonly RouteRule[];
}

export interface Settings extends EngineOptions, PlanOptions, Omit<PacingOptions, 'pauses' | 'onPause' | 'maxWaitMs'> {
  /** As typed, with the config file's beneath them. */
  readonly flags: Flags;
  /** What `{{env.NAME}}` reads. */
  readonly env: Env;
  readonly timeoutMs: number;
  readonly connectTimeoutMs: number;
  readonly cacheTtlMs: number | undefined;
  readonly metrics: { readonly host: string; readonly port: number } | undefined;
  readonly onRedisError: 'continue' | 'stop';
}

export class BadFlag extends RatebatchError {
  constructor(
    readonly flag: FlagName,
    problem: string,
  ) {
    super(`--${dashed(flag)}: ${problem}`);
  }
}

/** Reads every flag, so that a bad one is refused before anything is done. */
export function readSettings(
  flags: Flags,
  realEnv: Env,
  { hosts, routes }: HostsAndRoutes = { hosts: [], routes: [] },
): Settings {
  refuseConflicts(flags);
  const distribution = flags.distribute ? readDistribution(flags) : undefined;
  const env = distribution?.env ?? realEnv;
  const many = <T>(name: FlagName, read: (text: string) => T): T[] =>
    [flags[name] ?? FLAGS.get(name)?.fallback ?? []].flat().map((text) => named(name, () => read(String(text))));
  const optional = <T>(name: FlagName, read: (text: string) => T): T | undefined => many(name, read)[0];
  const one = <T>(name: FlagName, read: (text: string) => T): T =>
    named(name, () => read(String(flags[name] ?? FLAGS.get(name)?.fallback)));

  const accept = new Set(many('accept', values.statuses).flat());
  const retryOn = new Set(many('retryOn', values.statuses).flat());
  const both = [...accept].find((status) => retryOn.has(status));
  if (both) throw new RatebatchError(`${both} is in both --accept and --retry-on. Take it out of one.`);
  const picks = many('pick', values.pick);
  const twice = picks.find(({ name }, at) => picks.findIndex((other) => other.name === name) < at);
  if (twice) throw new RatebatchError(`--pick: two are named "${twice.name}". Rename one.`);
  const failIf = many('failIf', compileRule);
  const throttleRules = many('throttleIf', compileRule);
  const throttleIf = ({ body }: Reply): boolean => {
    const document = new JsonDocument(body.toString());
    return document.value !== undefined && throttleRules.some((rule) => rule.holds(document));
  };
  const stated: StatedLimits = {
    qps: optional('qps', values.positiveNumber),
    burst: one('burst', values.wholeNumber),
    limits: many('limit', parseRate),
    tokenLimits: many('tokenLimit', parseRate),
    concurrency: undefined,
  };
  const statedByHost = hosts.map(({ matches, limits }) => ({ matches, stated: { ...stated, ...limits } }));
  if (flags.burst && ![stated, ...statedByHost.map((host) => host.stated)].some(({ qps }) => qps)) {
    throw new RatebatchError('--burst does nothing without --qps. Add that, or leave it out.');
  }
  const packSize = optional('batch', values.wholeNumber);
  const pack = packSize && {
    size: packSize,
    envelope: named('batchBody', () => readEnvelope(flags.batchBody ?? '"{{items}}"', (name) => variable(name, env))),
    results: optional('batchResults', compileJsonPath),
  };
  const pages = flags.paginate && {
    next: optional('next', compileJsonPath),
    nextParam: flags.nextParam,
    maxPages: optional('maxPages', values.wholeNumber),
  };

  return {
    flags,
    env,
    // Workers have slots of their own, and only a flag limits the sum.
    concurrency:
      distribution && flags.concurrency === undefined
        ? MAX_CONCURRENCY
        : one('concurrency', atMost(values.wholeNumber, MAX_CONCURRENCY, '10000.')),
    maxAttempts: one('maxAttempts', values.wholeNumber),
    maxFailures: optional('maxFailures', values.wholeNumber) ?? NO_LIMIT,
    maxRows: optional('maxRows', (text) => (text === '0' ? 0 : values.wholeNumber(text))) ?? NO_LIMIT,
    maxBodyBytes: one('maxBody', atMost(parseBytes, MAX_BODY_BYTES, '64MiB. For larger replies, use --save.')),
    maxWaitMs: one('maxWait', parseDurationMs),
    maxOutageMs: one('maxOutage', parseDurationMs),
    keyLifetimeMs: one('keyLifetime', parseDurationMs),
    timeoutMs: one('timeout', values.positiveDurationMs),
    connectTimeoutMs: one('connectTimeout', values.positiveDurationMs),
    cacheTtlMs: optional('cacheTtl', parseDurationMs),
    backoff: {
      jitter: one('jitter', values.oneOf(JITTERS)),
      baseMs: one('backoffBase', values.positiveDurationMs),
      capMs: one('backoffCap', values.positiveDurationMs),
    },
    accept,
    retryOn,
    failIf,
    picks,
    throttleIf: throttleRules.length > 0 ? throttleIf : undefined,
    needsBody: Boolean(failIf.length || throttleRules.length || flags.batchResults || flags.paginate || flags.save),
    includeHeaders: many('includeHeader', values.headerName),
    keyHeader: one('idempotencyHeader', values.headerName),
    idempotent: flags.idempotent === true,
    resendUnknown: flags.resendUnknown === true,
    acceptChanges: flags.acceptChanges === true,
    retryNow: flags.retryNow === true,
    dedupe: flags.dedupe === true,
    pack: pack || undefined,
    objection: (job) => distribution?.objection(job) ?? (pack ? packObjection(job) : undefined),
    pages: pages || undefined,
    shard: optional('shard', values.shard),
    routes,
    statedFor: (origin) => statedByHost.find((host) => host.matches(origin))?.stated ?? stated,
    pace: one('pace', values.oneOf(['steady', 'burst'])),
    reserve: optional('reserve', values.reserve),
    onlyBetween: optional('onlyBetween', values.hours),
    metrics: optional('metrics', values.listenAddress),
    onRedisError: one('onRedisError', values.oneOf(['continue', 'stop'])),
  };
}

function named<T>(name: FlagName, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof RatebatchError ? new BadFlag(name, error.message) : error;
  }
}

function atMost(read: (text: string) => number, most: number, inWords: string): (text: string) => number {
  return (text) => {
    if (read(text) > most) throw new RatebatchError(`the most is ${inWords}`);
    return read(text);
  };
}

function variable(name: string, env: Env): string {
  const value = env[name];
  if (!value) throw new RatebatchError(`the environment variable ${name} is not set. Set and export it.`);
  return value;
}
