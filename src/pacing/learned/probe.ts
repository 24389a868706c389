import type { Backoff } from '../../retry/backoff.js';
import { NEVER } from '../step.js';
import { inFlight, jitterMs, type Traffic } from '../traffic.js';
import { sentMsOf } from './history.js';
import type { Learner } from './learner.js';
import { windowOpensMs } from './plan.js';

/** People choose round periods, so a window that began with the stint most likely ends at one of these. */
const ROUND_PERIODS_MS = [0.5, 1, 1.4, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45, 60].map((seconds) => seconds * 1000);
/** With no rate to go by, the first probe comes after this share of `--backoff-base`, or these round trips. */
const FIRST_PROBE_SHARE = 0.1;
const FIRST_PROBE_ROUND_TRIPS = 5;
const SOONEST_PROBE_MS = 10;
const PROBE_GROWTH = 3;
const PROBES_PER_KNOWN_PERIOD = 5;

/** When the limit that was planned for would have room again. */
function expectedOpenMs({ plan, history, walls, stint }: Learner, traffic: Traffic): number {
  if (!plan?.window) return -NEVER;
  if (plan.limit) return windowOpensMs(plan, history, inFlight(traffic));
  // As many got through as last time, so the wall will stand at least as long.
  const [last] = walls;
  if (!last || stint.accepted !== plan.window.count) return -NEVER;
  return stint.startMs + last.dryMs - sentMsOf(history, last.total - stint.accepted + 1);
}

/** When to probe a wall that named no wait. Undefined if nothing has been accepted, so that there is nothing to go by. */
export function probeAtMs(learner: Learner, traffic: Traffic, backoff: Backoff, nowMs: number): number | undefined {
  const { plan, cap, stint } = learner;
  const { refusing } = stint;
  if (refusing === null || stint.accepted === 0) return undefined;
  const opensMs = expectedOpenMs(learner, traffic);
  if (opensMs > refusing.dryMs && opensMs < NEVER) return opensMs;

  if (refusing.probes === 0) {
    const guessMs = Math.min(backoff.baseMs * FIRST_PROBE_SHARE, FIRST_PROBE_ROUND_TRIPS * traffic.typicalMs);
    return refusing.dryMs + Math.max(SOONEST_PROBE_MS, plan?.limit ? 1 / plan.perMs : cap && !plan ? 0 : guessMs);
  }
  const stoodMs = nowMs - refusing.firstMs;
  const stepMs = Math.min(backoff.capMs, PROBE_GROWTH * stoodMs);
  const periodMs = plan?.limit?.periodMs ?? 0;
  if (stoodMs < periodMs * 1.5)
    return nowMs + Math.min(stepMs, Math.max(periodMs / PROBES_PER_KNOWN_PERIOD, stoodMs / 4));
  const originMs = stint.startMs + Math.max(jitterMs(traffic), traffic.typicalMs / 2);
  const roundMs = ROUND_PERIODS_MS.find((ms) => originMs + ms > nowMs) ?? NEVER;
  return Math.min(originMs + roundMs, refusing.dryMs + stepMs);
}
