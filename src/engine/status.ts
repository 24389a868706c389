import type { LimitView } from '../pacing/pacer.js';
import type { WaitSource } from '../waits.js';

/** A running engine at one instant. What has happened so far is in the journal's records. */
export interface RunStatus {
  readonly inFlight: number;
  readonly concurrency: number;
  /** Requests still to send in this invocation, retries included. */
  readonly queued: number;
  /** Set while rows are held back with slots free. `untilWallMs` is absent when only a reply can help. */
  readonly waiting: { readonly source: WaitSource; readonly host: string; readonly untilWallMs?: number } | undefined;
  readonly limits: readonly LimitView[];
  /** The least time that the limits allow for what is queued. */
  readonly timeNeededMs: number;
  /** The hosts whose breaker is not closed. */
  readonly breakers: readonly { readonly host: string; readonly state: 'open' | 'half-open' }[];
  /** No more will be sent, and the requests in flight are finishing. */
  readonly stopping: boolean;
}
