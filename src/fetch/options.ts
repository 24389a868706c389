import type { NaturalOptions } from '../options/natural.js';
import { OPTIONS } from '../options/table.js';

const NAMES = [
  ...(['concurrency', 'qps', 'burst', 'limit', 'tokenLimit', 'quotaKey', 'reserve', 'pace', 'onlyBetween'] as const),
  ...(['hosts', 'routes', 'throttleIf', 'maxAttempts', 'retryOn', 'doubtOn', 'timeout', 'maxWait'] as const),
  ...(['jitter', 'backoffBase', 'backoffCap', 'effect', 'idempotent', 'idempotencyHeader'] as const),
];

type FetchTable = Pick<typeof OPTIONS, (typeof NAMES)[number]>;

/** The options of a run that mean something without rows and a journal. */
export const FETCH_OPTIONS = Object.fromEntries(NAMES.map((name) => [name, OPTIONS[name]])) as FetchTable;

export type PacedFetchOptions = NaturalOptions<FetchTable> & {
  /** What sends the requests. By default the global `fetch`. */
  readonly fetch?: typeof fetch | undefined;
};
