import type { Fault } from '../exchange.js';
import type { RouteRule } from '../lanes/lanes.js';
import type { StatedLimits } from '../pacing/pacer.js';
import { givesHeader } from '../request/overlay.js';
import type { PreparedRow } from '../request/prepared-row.js';
import type { Env } from '../request/template.js';
import type { Backoff } from '../retry/backoff.js';
import { pageObjection } from '../scripts/next-page.js';
import { packObjection } from '../scripts/packs.js';
import { conflict, refuseClashes, refuseIdle } from './conflicts.js';
import { readDistribution } from './distribution.js';
import type { Flags } from './flags.js';
import { readRoutes, readStatedLimits } from './hosts.js';
import { type RequestSettings, readRequestSettings, readSteps, type StepSettings } from './request-settings.js';
import { OPTIONS, type REQUEST_OPTIONS } from './table.js';
import { readValues, type ValuesOf } from './values.js';

const MIN_OPEN_ROWS = 100;
const NO_LIMIT = Number.POSITIVE_INFINITY;

type Values = ValuesOf<Omit<typeof OPTIONS, keyof typeof REQUEST_OPTIONS>>;

/** Every option, read. Each part of the program declares the few that it needs, and this satisfies them all. */
export interface Settings extends RequestSettings, Values {
  /** What `{{env.NAME}}` reads. */
  readonly env: Env;
  /** Empty for a job of one request. */
  readonly steps: readonly StepSettings[];
  /** The names of all totals, the steps' too. */
  readonly sumNames: readonly string[];
  readonly maxOpen: number;
  readonly maxFailures: number;
  readonly maxRows: number;
  readonly backoff: Backoff;
  readonly pack:
    | { readonly size: number; readonly results: Values['batchResults']; readonly match: Values['batchMatch'] }
    | undefined;
  readonly routes: readonly RouteRule[];
  statedFor(origin: string): StatedLimits;
  /** What keeps a row out of a pack, a list or a queue. */
  objection(row: PreparedRow): Fault | undefined;
}

/** Reads every option, so that a bad one is refused before anything is done. */
export function readSettings(flags: Flags, realEnv: Env): Settings {
  const values = readValues(OPTIONS, flags);
  const steps = readSteps(flags);
  refuseIdle(flags, [flags, ...steps.map((step) => step.flags)]);
  refuseClashes(flags);
  const request = readRequestSettings(flags);
  const sumNames = [...new Set([request, ...steps].flatMap(({ sum }) => sum.map(({ name }) => name)))];
  refuseMismatches(values, sumNames);
  const distribution = values.distribute ? readDistribution(flags) : undefined;
  const env = distribution?.env ?? realEnv;
  const pack = values.batch
    ? { size: values.batch, results: values.batchResults, match: values.batchMatch }
    : undefined;
  const pages = steps.length === 0 ? request.pages : undefined;
  // Workers have slots of their own, and only a flag limits the sum.
  const concurrency = distribution && !flags.concurrency ? Number(OPTIONS.concurrency.most) : values.concurrency;
  return {
    ...values,
    ...request,
    env,
    steps,
    sumNames,
    concurrency,
    maxOpen: values.maxOpen ?? (steps.length > 0 || request.poll ? Math.max(MIN_OPEN_ROWS, concurrency) : NO_LIMIT),
    maxFailures: values.maxFailures ?? NO_LIMIT,
    maxRows: values.maxRows ?? NO_LIMIT,
    backoff: { jitter: values.jitter, baseMs: values.backoffBaseMs, capMs: values.backoffCapMs },
    pack,
    routes: readRoutes(flags),
    statedFor: readStatedLimits(flags),
    objection: (row) =>
      distribution?.objection(row) ?? (pack && packObjection(row)) ?? (pages && pageObjection(row.request, pages)),
  };
}

/** The conflicts that depend on an option's value, which the table cannot state. */
function refuseMismatches(values: ValuesOf<typeof OPTIONS>, sumNames: readonly string[]): void {
  const rival = values.user ? '--user' : givesHeader({ header: values.header }, 'authorization') && '-H Authorization';
  if (values.authCommand && rival) {
    throw conflict(`--auth-command cannot be used with ${rival}: both set the Authorization header.`);
  }
  const stray = values.stopAt.find(({ name }) => !sumNames.includes(name));
  if (stray) throw conflict(`--stop-at: no --sum is named "${stray.name}". Add --sum '${stray.name}=JSONPATH'.`);
}
