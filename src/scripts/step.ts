import type { ReplyOptions } from '../judge/policy.js';
import type { NamedPath } from '../reply/json-path.js';
import type { Rule } from '../reply/rule.js';
import type { StepFacts } from '../request/prepared-row.js';
import type { PageOptions } from './next-page.js';
import type { Fetch, HopPolicy } from './task.js';

/** What describes a step's request and judges its reply. A job without steps has one such, at its top level. */
export interface StepOptions extends ReplyOptions {
  readonly timeoutMs: number;
  readonly keyLifetimeMs: number;
  readonly maxAttempts: number;
  readonly isMaxAttemptsGiven: boolean;
  readonly keyHeader: string;
  readonly save: string | undefined;
  readonly cache: string | undefined;
  readonly cacheTtlMs: number | undefined;
  readonly sum: readonly (NamedPath & { readonly price: string })[];
  readonly pages: PageOptions | undefined;
  readonly poll: boolean;
  readonly pollUrl: string | undefined;
  readonly until: Rule | undefined;
  readonly pollEveryMs: number;
  readonly pollTimeoutMs: number;
  readonly verifyUrl: string | undefined;
  readonly verifyAfterMs: number | undefined;
}

/** What all rows share of one step. */
export interface Step extends StepFacts {
  readonly index: number;
  readonly options: StepOptions;
  readonly policy: HopPolicy;
  /** With redirects, the token and any cache. */
  readonly fetch: Fetch;
  /** The same, but never from the cache. */
  readonly fetchAfresh: Fetch;
}
