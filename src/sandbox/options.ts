import type { Clock, Random } from '../clock.js';
import type { Rate } from '../text/units.js';
import type { DialectName } from './dialects.js';

export const ALGORITHM_NAMES = ['fixed', 'sliding', 'bucket', 'leaky'] as const;
export type AlgorithmName = (typeof ALGORITHM_NAMES)[number];

export const FAIL_MODES = ['open', 'closed'] as const;
/** Whether requests are let through or turned away while the counters are out of reach. */
export type FailMode = (typeof FAIL_MODES)[number];

export interface Tier {
  readonly name: string;
  readonly keys: readonly string[];
  readonly limits: readonly Rate[];
}

export interface Route {
  /** Like `/search/*` or `POST /users/:id`. */
  readonly pattern: string;
  readonly cost?: number;
  readonly fail?: FailMode;
}

export interface PolicyOptions {
  /** For each caller. With none, nothing is refused. */
  readonly limits?: readonly Rate[];
  /** In place of `limits`, for the keys that they list. */
  readonly tiers?: readonly Tier[];
  /** In place of `limits`, for each address that sends no key. */
  readonly anonymousLimits?: readonly Rate[];
  /** For all callers together, on top of their own. */
  readonly globalLimits?: readonly Rate[];
  /** The first that matches applies. */
  readonly routes?: readonly Route[];
  readonly fail?: FailMode;
}

export interface SandboxRequest {
  readonly method: string;
  /** With its query. */
  readonly path: string;
  /** Its first megabyte. */
  readonly body: string;
}

export interface SandboxAnswer {
  readonly status: number;
  /** Sent as JSON, unless it is text. */
  readonly body: object | string;
  readonly headers?: Readonly<Record<string, string | number>>;
}

export interface SandboxOptions extends PolicyOptions {
  /** 127.0.0.1 and a free port, unless given. */
  readonly host?: string;
  readonly port?: number;
  readonly algorithm?: AlgorithmName;
  readonly dialect?: DialectName;
  readonly latencyMs?: number;
  /** The share of admitted requests that get a 500, and are not carried out. */
  readonly failRate?: number;
  /** The share of admitted requests that are handled, and then lose their connection instead of getting the reply. */
  readonly dropRate?: number;
  readonly redisUrl?: string;
  readonly clock?: Clock;
  readonly random?: Random;
  /** The application: called each time a request is carried out. Undefined leaves the usual answer. */
  readonly respond?: (request: SandboxRequest) => SandboxAnswer | undefined;
}
