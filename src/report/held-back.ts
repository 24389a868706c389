import type { Holder, StartRecord } from '../journal/records.js';
import { WAIT_SOURCES } from '../waits.js';
import { formatShare } from './phrases.js';
import type { HeldBack, HeldMs, Requests, Waits } from './report.js';
import { WAIT_TRAITS } from './wait-traits.js';

/** Anything that cost less than these is not worth a user's thought. */
const LEAST_MS = 500;
const LEAST_SHARE = 0.2;
/** A thread that is at work for more of the time than this cannot handle more replies. */
const BUSY_SHARE = 0.7;
/** Replies that take twice as long in a crowd as alone, and not by mere noise, are queueing at the server. */
const QUEUEING_FACTOR = 2;
const LATENCY_NOISE_MS = 5;

interface Bottleneck {
  readonly by: HeldBack['by'];
  readonly holders: readonly Holder[];
  readonly flag: string | null;
  /** `during` is like "for 80% of the time". */
  readonly explain: (during: string) => string;
}

export function sumWaits(heldMs: HeldMs): Waits {
  const kindMs = { guided: 0, guessed: 0, stated: 0 };
  const bySourceMs: Partial<Record<Holder, number>> = {};
  for (const source of WAIT_SOURCES) {
    const ms = Math.round(heldMs[source] ?? 0);
    if (ms > 0) bySourceMs[source] = ms;
    kindMs[WAIT_TRAITS[source].kind] += ms;
  }
  const { guided, guessed, stated } = kindMs;
  return { totalMs: guided + guessed + stated, guidedMs: guided, guessedMs: guessed, statedMs: stated, bySourceMs };
}

/** What the journal says of how a batch spent its time. */
export interface Timing {
  readonly heldMs: HeldMs;
  readonly runningMs: number;
  readonly requests: Requests;
  /** The share of the time with every slot taken for which this process was at work. */
  readonly busyShare: number;
  /** Of the first reply, which had the server to itself. */
  readonly firstLatencyMs: number | undefined;
  readonly medianLatencyMs: number | undefined;
}

/** Names what took the most time, and the flag that would help if one would. */
export function findHeldBack(timing: Timing, start: StartRecord | undefined): HeldBack {
  const { heldMs, runningMs } = timing;
  const msOf = ({ holders }: Bottleneck): number => holders.reduce((total, holder) => total + (heldMs[holder] ?? 0), 0);
  const [worst] = start ? bottlenecksOf(start, timing).sort((one, other) => msOf(other) - msOf(one)) : [];
  if (!worst || msOf(worst) < Math.max(LEAST_MS, runningMs * LEAST_SHARE)) {
    return { by: 'nothing', share: 0, flag: null, explanation: 'Nothing held the run back for long.' };
  }
  const share = Number(Math.min(1, msOf(worst) / runningMs).toFixed(3));
  return { by: worst.by, share, flag: worst.flag, explanation: worst.explain(`for ${formatShare(share)} of the time`) };
}

function bottlenecksOf({ options, concurrency }: StartRecord, timing: Timing): Bottleneck[] {
  const {
    heldMs,
    requests: { throttled, errors, unsent },
  } = timing;
  // A backoff follows a bare refusal as well as an error, and is put down to the commoner of the two.
  const backsOffFromQuota = throttled > errors + unsent;
  const isSet = (name: string): boolean => [options[name] ?? []].flat().length > 0;
  const limitFlag = isSet('limit') ? '--limit' : isSet('tokenLimit') ? '--token-limit' : '--config';
  const quotaAdvice = isSet('reserve') ? 'a smaller --reserve would leave it more' : 'no flag would make it faster';
  // A learned limit is our guess, and is not to be passed off as the API's word.
  const toldMs = (heldMs['retry-after'] ?? 0) + (heldMs.reset ?? 0) + (heldMs.quota ?? 0);
  const quota = (heldMs.learned ?? 0) > toldMs ? "A limit learned from the API's refusals" : "The API's own limits";
  return [
    {
      by: 'quota',
      holders: ['retry-after', 'reset', 'quota', 'learned', ...(backsOffFromQuota ? (['backoff'] as const) : [])],
      flag: isSet('reserve') ? '--reserve' : null,
      explain: (during) => `${quota} held the run back ${during}; ${quotaAdvice}.`,
    },
    {
      by: 'outage',
      holders: ['breaker'],
      flag: null,
      explain: (during) => `An outage of the API held the run back ${during}; no flag would make it faster.`,
    },
    {
      by: 'retries',
      holders: backsOffFromQuota ? [] : ['backoff'],
      flag: null,
      explain: (during) => `Waiting to retry after errors held the run back ${during}.`,
    },
    {
      by: 'qps',
      holders: ['qps'],
      flag: '--qps',
      explain: (during) => `--qps held the run back ${during}; raise it if the API allows more.`,
    },
    {
      by: 'stated-limit',
      holders: ['stated-limit'],
      flag: limitFlag,
      explain: (during) =>
        `A limit stated with ${limitFlag} held the run back ${during}; raise it if the API allows more.`,
    },
    {
      by: 'schedule',
      holders: ['schedule'],
      flag: '--only-between',
      explain: (during) => `--only-between held the run back ${during}; longer hours would finish sooner.`,
    },
    {
      by: 'redis',
      holders: ['redis'],
      flag: null,
      explain: (during) =>
        `Booking permits in Redis held the run back ${during}; a higher --concurrency, or a nearer Redis, may be faster.`,
    },
    {
      by: 'workers',
      holders: ['workers'],
      flag: null,
      explain: (during) =>
        `No worker was free ${during}; more workers, or a higher --concurrency on each, may be faster.`,
    },
    {
      by: 'polls',
      holders: ['poll'],
      flag: null,
      explain: (during) => `The run waited ${during} for the API to finish what was submitted.`,
    },
    { by: 'concurrency', holders: ['concurrency'], ...concurrencyAdvice(concurrency, timing) },
  ];
}

/** More slots help only if both this process and the server have time to spare. */
function concurrencyAdvice(concurrency: number, timing: Timing): Pick<Bottleneck, 'flag' | 'explain'> {
  const { busyShare, firstLatencyMs = 0, medianLatencyMs = 0 } = timing;
  const full = (during: string): string => `All ${concurrency} slots were taken ${during}`;
  if (busyShare > BUSY_SHARE) {
    return { flag: null, explain: (during) => `${full(during)}, and this machine's CPU was the limit.` };
  }
  if (medianLatencyMs > QUEUEING_FACTOR * firstLatencyMs + LATENCY_NOISE_MS) {
    return {
      flag: null,
      explain: (during) => `${full(during)}, and the API answers more slowly the more it is sent at once.`,
    };
  }
  return {
    flag: '--concurrency',
    explain: (during) =>
      `--concurrency ${concurrency} held the run back ${during}; --concurrency ${concurrency * 4} may be faster.`,
  };
}
