/** One quota, as one reply describes it. What the reply does not say is null. */
export interface Quota {
  /** `requests`, `tokens`, `input-tokens`, `points`, `concurrent-requests` and so on. */
  readonly unit: string;
  readonly limit: number | null;
  readonly remaining: number | null;
  readonly resetMs: number | null;
  readonly windowMs: number | null;
  /** Tells it from the reply's other quotas of the same unit, or empty. */
  readonly name: string;
  /** The reset on the server's own clock, when it was given as an instant. */
  readonly resetAtMs: number | null;
  /** What the reset seems to have been rounded to. */
  readonly resetStepMs: number;
  /** Known to be a bucket that refills all the time. Its reset, if any, is when it will be full. */
  readonly refills: boolean;
  readonly refillPerMs: number | null;
  /** The server's name for whose room this is, where one policy is counted apart for several: the drafts' `pk`. */
  readonly partition?: string;
  /** What had to be left for this request to be admitted, if the reply says. */
  readonly required?: number;
}

/** All that a reply says about limits and about trying again. */
export interface Signals {
  /** Refused because of a limit on the caller. */
  readonly throttled: boolean;
  /** A spend or daily cap that waiting does not cure, whatever the status. */
  readonly outOfCredit: boolean;
  /** Sending it again can succeed, if it is safe to repeat. A should-retry header is already applied. */
  readonly retryable: boolean;
  /** A 409 that says an earlier request with this idempotency key is still running. */
  readonly keyInProgress: boolean;
  readonly retryAfterMs: number | null;
  readonly quotas: readonly Quota[];
  /** The server's name for the set of quotas that this request drew on. */
  readonly resource?: string;
  /** The refusal covers all the caller's requests, whatever their resource. */
  readonly global?: boolean;
  /** The `Date` header, where a quota's reset has to be judged by it. */
  readonly dateMs?: number;
}
