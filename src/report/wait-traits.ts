import type { WaitSource } from '../waits.js';

interface WaitTraits {
  /** Who chose its length: the server, we, or the user. */
  readonly kind: 'guided' | 'guessed' | 'stated';
  /** It stops requests, where the others only space them out. */
  readonly pauses: boolean;
  /** Reads after "waiting for". */
  readonly label: string;
}

export const WAIT_TRAITS: Readonly<Record<WaitSource, WaitTraits>> = {
  'retry-after': { kind: 'guided', pauses: true, label: 'Retry-After' },
  reset: { kind: 'guided', pauses: true, label: 'the quota to reset' },
  breaker: { kind: 'guessed', pauses: true, label: 'an outage to end' },
  backoff: { kind: 'guessed', pauses: true, label: 'a backoff' },
  schedule: { kind: 'stated', pauses: true, label: '--only-between' },
  'stated-limit': { kind: 'stated', pauses: false, label: 'a stated limit' },
  qps: { kind: 'stated', pauses: false, label: '--qps' },
  quota: { kind: 'guided', pauses: false, label: "the quota's pace" },
  learned: { kind: 'guessed', pauses: false, label: 'a learned limit' },
  'first-reply': { kind: 'guessed', pauses: false, label: 'the first reply' },
  redis: { kind: 'stated', pauses: false, label: 'the shared budget' },
  workers: { kind: 'stated', pauses: false, label: 'a worker' },
  poll: { kind: 'guessed', pauses: false, label: 'the next poll' },
};
