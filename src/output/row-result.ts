/** A line of `results.ndjson`. Its fields are public: add to them, and never rename one. */
export interface RowResult {
  /** Its number in the file, from 1. */
  readonly row: number;
  readonly id: string | null;
  readonly outcome: 'ok' | 'failed' | 'unknown' | 'skipped' | 'invalid' | 'pending';
  readonly status: number | null;
  readonly attempts: number;
  readonly method: string | null;
  readonly url: string | null;
  readonly durationMs: number | null;
  readonly error: { readonly code: string; readonly message: string } | null;
  /** Parsed if it is JSON, and otherwise text. A list of pages under `paginate`, and null under `items`. */
  readonly body: unknown;
  /** For a body that is not text. */
  readonly bodyBase64?: string;
  readonly truncated?: true;
  readonly savedTo?: string;
  readonly finalUrl?: string;
  readonly location?: string;
  /** Those named by `includeHeader`. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly idempotencyKey?: string;
  /** When its last write left, in ISO 8601. */
  readonly sentAt?: string;
  /** Who ended its doubt, and when. */
  readonly settled?: { readonly by: 'user' | 'verify'; readonly at: string };
  /** What looks wrong in its reply: a code, and after a colon any details. */
  readonly warnings?: readonly string[];
  readonly steps?: Readonly<Record<string, StepResult>>;
  readonly picks: Readonly<Record<string, unknown>>;
  readonly input: Readonly<Record<string, unknown>>;
}

export interface StepResult {
  readonly outcome: RowResult['outcome'] | 'passed-over';
  readonly status: number | null;
  readonly attempts: number;
}
