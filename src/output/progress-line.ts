import type { RunStatus } from '../engine/status.js';
import { shareLeft } from '../report/limits-seen.js';
import { formatAmount } from '../report/phrases.js';
import type { StepCounts } from '../report/report.js';
import { WAIT_TRAITS } from '../report/wait-traits.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';

/** A shorter wait is over before its end could be read. */
const NOTABLE_WAIT_MS = 1500;
const SEPARATOR = ' | ';
const HALF_DAY_MS = 12 * 3_600_000;

/** The run at one instant, as the user should see it. */
export interface Snapshot extends Pick<RunStatus, 'waiting' | 'limits' | 'stopping' | 'inFlight'> {
  readonly total: number;
  readonly done: number;
  readonly failed: number;
  readonly unknown: number;
  readonly steps: readonly StepCounts[];
  readonly rowsPerSecond: number | undefined;
  readonly timeToGoMs: number | undefined;
  readonly wallMs: number;
}

interface LinePart {
  /** The worthiest takes its room first. */
  readonly worth: number;
  /** From the longest to the shortest. */
  readonly forms: readonly string[];
  /** Longer still, for any room that is left over. */
  readonly fuller?: readonly string[];
}

/** How long the present wait has left, or 0 if that is not known. */
export function waitLeftMs({ waiting, wallMs }: Pick<Snapshot, 'waiting' | 'wallMs'>): number {
  return Math.max(0, (waiting?.untilWallMs ?? 0) - wallMs);
}

/** The figures on one line, with as many of them as fit. */
export function progressLine(snapshot: Snapshot, width = Number.POSITIVE_INFINITY): string {
  const parts = partsOf(snapshot);
  const chosen = new Map<LinePart, string>();
  const line = (): string => parts.flatMap((part) => chosen.get(part) ?? []).join(SEPARATOR);
  const choose = (part: LinePart, forms: readonly string[]): void => {
    const fits = forms.some((form) => chosen.set(part, form) && line().length <= width);
    if (!fits) chosen.delete(part);
  };
  const byWorth = parts.toSorted((one, other) => other.worth - one.worth);
  for (const part of byWorth) choose(part, part.forms);
  for (const part of byWorth) if (chosen.has(part)) choose(part, [...(part.fuller ?? []), ...part.forms]);
  return line();
}

function partsOf(snapshot: Snapshot): LinePart[] {
  const { total, done, failed, unknown, rowsPerSecond, timeToGoMs, limits } = snapshot;
  const count = `${formatCount(done)}/${formatCount(total)}`;
  const [quota] = limits
    .filter(({ remaining }) => remaining !== null)
    .sort((one, other) => shareLeft(one) - shareLeft(other));
  const left = quota && `quota ${formatCount(Math.max(0, Math.floor(quota.remaining ?? 0)))}`;
  const passed = snapshot.steps.map(
    ({ name, ok, passedOver }) => `${plainText(name, 20)} ${formatCount(ok + passedOver)}`,
  );
  const toGo = timeToGoMs === undefined || snapshot.stopping ? undefined : formatWait(timeToGoMs);
  return [
    { worth: 9, forms: [count], fuller: [`${count} done`] },
    { worth: failed > 0 ? 7 : 2, forms: [`${formatCount(failed)} failed`] },
    { worth: 8, forms: unknown > 0 ? [`${formatCount(unknown)} unknown`] : [] },
    { worth: 4.5, forms: passed.length > 0 ? [passed.join(' > ')] : [] },
    { worth: 4, forms: rowsPerSecond === undefined ? [] : [formatRate(rowsPerSecond)] },
    {
      worth: 3,
      forms: left ? [`${left} left`] : [],
      fuller: quota?.limit ? [`${left}/${formatCount(quota.limit)} left`] : [],
    },
    { worth: 5, forms: toGo ? [`${toGo} to go`] : [] },
    reasonOf(snapshot),
  ];
}

function reasonOf(snapshot: Snapshot): LinePart {
  const { waiting, stopping, inFlight } = snapshot;
  if (stopping) return { worth: 6, forms: [`stopping after ${counted(inFlight, 'request')} in flight`, 'stopping'] };
  if (!waiting) return { worth: 0, forms: [] };
  const { label } = WAIT_TRAITS[waiting.source];
  const leftMs = waitLeftMs(snapshot);
  if (leftMs < NOTABLE_WAIT_MS) return { worth: 1, forms: [`waiting for ${label}`] };
  const [span, until] = [formatWait(leftMs), localTime(snapshot.wallMs + leftMs, leftMs)];
  return {
    worth: 6,
    forms: [`waiting for ${label} until ${until}`, `${waiting.source} until ${until}`],
    fuller: [
      `waiting ${span} for ${label} on ${plainText(waiting.host, 60)}, until ${until}`,
      `waiting ${span} for ${label}, until ${until}`,
    ],
  };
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
