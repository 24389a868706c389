import type { RunStatus } from '../engine/status.js';
import { plainText } from '../plain-text.js';
import { counted, formatCount, formatDuration } from '../units.js';
import { shareLeft } from './report/limits-seen.js';
import { formatAmount } from './report/phrases.js';
import { WAIT_TRAITS } from './report/wait-traits.js';

/** A shorter wait is over before its end could be read. */
export const NOTABLE_WAIT_MS = 1500;
const SEPARATOR = ' | ';
const HALF_DAY_MS = 12 * 3_600_000;

/** The run at one instant, as the user should see it. */
export interface Snapshot extends Pick<RunStatus, 'waiting' | 'limits' | 'stopping' | 'inFlight'> {
  readonly total: number;
  readonly done: number;
  readonly failed: number;
  readonly unknown: number;
  readonly rowsPerSecond: number | undefined;
  readonly timeToGoMs: number | undefined;
  readonly wallMs: number;
}

interface Part {
  /** From the fullest to the shortest. */
  readonly forms: string[];
  /** When room is short, the lowest gives way first. */
  readonly worth: number;
}

/** How long the present wait has left, or 0 if that is not known. */
export function waitLeftMs({ waiting, wallMs }: Pick<Snapshot, 'waiting' | 'wallMs'>): number {
  return Math.max(0, (waiting?.untilWallMs ?? 0) - wallMs);
}

/** The figures on one line, with as many of them as fit. */
export function progressLine(snapshot: Snapshot, width = Number.POSITIVE_INFINITY): string {
  const parts = partsOf(snapshot);
  const line = (): string => parts.flatMap(({ forms }) => forms.slice(0, 1)).join(SEPARATOR);
  const byWorth = parts.toSorted((one, other) => one.worth - other.worth);
  for (const { forms } of byWorth) while (forms.length > 1 && line().length > width) forms.shift();
  for (const { forms } of byWorth.slice(0, -1)) if (line().length > width) forms.shift();
  return line().slice(0, Math.max(0, width));
}

function partsOf(snapshot: Snapshot): Part[] {
  const { total, done, failed, unknown, rowsPerSecond, timeToGoMs, limits } = snapshot;
  const count = `${formatCount(done)}/${formatCount(total)}`;
  const isHeld = waitLeftMs(snapshot) >= NOTABLE_WAIT_MS || snapshot.stopping;
  const [quota] = limits
    .filter(({ remaining }) => remaining !== null)
    .sort((one, other) => shareLeft(one) - shareLeft(other));
  const left = quota && `quota ${formatCount(Math.max(0, Math.floor(quota.remaining ?? 0)))}`;
  const toGo = timeToGoMs === undefined || snapshot.stopping ? undefined : formatWait(timeToGoMs);
  return [
    { worth: 9, forms: [`${count} done`, count] },
    { worth: failed > 0 ? 7 : 0, forms: [`${formatCount(failed)} failed`] },
    { worth: 8, forms: unknown > 0 ? [`${formatCount(unknown)} unknown`] : [] },
    { worth: isHeld ? 1 : 4, forms: rowsPerSecond === undefined ? [] : [formatRate(rowsPerSecond)] },
    {
      worth: 3,
      forms: left ? [`${left}${quota.limit ? `/${formatCount(quota.limit)}` : ''} left`, `${left} left`] : [],
    },
    { worth: 5, forms: toGo ? [`${toGo} to go`] : [] },
    { worth: isHeld ? 6 : 2, forms: reasonsOf(snapshot) },
  ];
}

function reasonsOf(snapshot: Snapshot): string[] {
  const { waiting, stopping, inFlight } = snapshot;
  if (stopping) return [`stopping after ${counted(inFlight, 'request')} in flight`, 'stopping'];
  if (!waiting) return [];
  const { label } = WAIT_TRAITS[waiting.source];
  const leftMs = waitLeftMs(snapshot);
  if (leftMs < NOTABLE_WAIT_MS) return [`waiting for ${label}`];
  const [span, until] = [formatWait(leftMs), localTime(snapshot.wallMs + leftMs, leftMs)];
  return [
    `waiting ${span} for ${label} on ${plainText(waiting.host, 60)}, until ${until}`,
    `waiting ${span} for ${label}, until ${until}`,
    `waiting for ${label} until ${until}`,
    `${waiting.source} until ${until}`,
  ];
}

/** Whole seconds, so that it does not flicker. */
function formatWait(ms: number): string {
  return formatDuration(Math.max(1, Math.ceil(ms / 1000)) * 1000);
}

function formatRate(perSecond: number): string {
  const isSlow = perSecond > 0 && perSecond < 0.5;
  return isSlow
    ? `${formatAmount(perSecond * 60)}/min`
    : `${formatAmount(Number(perSecond.toFixed(perSecond < 10 ? 1 : 0)))}/s`;
}

function localTime(wallMs: number, aheadMs: number): string {
  const date = new Date(Math.round(wallMs));
  const time = date.toTimeString().slice(0, 8);
  return aheadMs < HALF_DAY_MS ? time : `${date.toDateString().slice(0, 10)} ${time.slice(0, 5)}`;
}
