/** One quota, as one reply describes it. What the reply does not say is null. */
export interface Quota {
  /** `requests`, `tokens`, `input-tokens`, `points`, `concurrent-requests` and so on. */
  readonly unit: string;
  readonly limit: number | null;
  readonly remaining: number | null;
  readonly resetMs: number | null;
  readonly windowMs: number | null;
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
}
