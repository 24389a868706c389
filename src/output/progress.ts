import cliProgress from 'cli-progress';
import type { Clock } from '../clock.js';
import type { RunStatus } from '../engine/status.js';
import type { Fault } from '../exchange.js';
import type { Listener } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import { describeProblem } from '../report/phrases.js';
import { WAIT_TRAITS } from '../report/wait-traits.js';
import { plainText } from '../text/plain-text.js';
import { formatCount } from '../text/units.js';
import { progressLine, type Snapshot, waitLeftMs } from './progress-line.js';
import { ProgressMeter } from './progress-meter.js';

const BAR_TICK_MS = 250;
const LOG_TICK_MS = 1000;
/** Plain lines come ever more rarely, so that a run of days leaves a short log. */
const FIRST_LINE_MS = 5000;
const RAREST_LINE_MS = 300_000;
const LONG_WAIT_MS = 3000;
const MAX_KINDS_SHOWN = 20;
const SAVE_CURSOR = '\x1b7';

export interface ProgressOptions {
  readonly ledger: Ledger;
  readonly status: () => RunStatus;
  readonly stream: NodeJS.WriteStream;
  /** The environment's `TERM`. */
  readonly term?: string | undefined;
  readonly clock: Clock;
}

export interface ProgressDisplay {
  /** For new records only. */
  readonly listener: Listener;
  /** Prints a line, as it is, above the bar. */
  note(line: string): void;
  stop(): void;
}

interface Display extends Pick<ProgressDisplay, 'note' | 'stop'> {
  readonly tickMs: number;
  show(snapshot: Snapshot): void;
}

/** Shows a run as it goes: a bar on a terminal, and otherwise a plain line now and then. */
export function startProgress({ ledger, status, stream, term, clock }: ProgressOptions): ProgressDisplay {
  const meter = new ProgressMeter(ledger, clock);
  const display = stream.isTTY && term !== 'dumb' ? barOn(stream) : logOn(stream, clock);
  const tick = (): void => {
    display.show(meter.read(status()));
    cancelTick = clock.after(display.tickMs, tick);
  };
  let cancelTick = clock.after(0, tick);

  const shown = new Set<string>();
  const showFirst = (entries: readonly number[], what: string, status: number | undefined, fault: Fault): void => {
    const kind = `${what} ${status} ${fault.code}`;
    if (shown.has(kind) || shown.size >= MAX_KINDS_SHOWN) return;
    shown.add(kind);
    const others = entries.length > 1 ? ` (and ${formatCount(entries.length - 1)} more)` : '';
    const words = plainText(describeProblem({ ...fault, status: status ?? null }));
    display.note(`Row ${ledger.rowNumberOf(entries[0] ?? 0)}${others} ${what}: ${words}`);
  };
  const notices = new Map<string, number>();

  const listener: Listener = (record) => {
    if (record.type === 'notice') {
      const count = (notices.get(record.code) ?? 0) + 1;
      notices.set(record.code, count);
      if (count <= MAX_KINDS_SHOWN) display.note(plainText(record.message, 1000));
    }
    if (record.type !== 'attempt' && record.type !== 'answers') return;
    if (record.type === 'attempt') {
      meter.touch(record.entries);
      const what = record.throttled ? 'was throttled' : 'met an error';
      if (record.error && !record.answers && record.entries.length > 0)
        showFirst(record.entries, what, record.status, record.error);
    }
    for (const { entries, outcome, error, reply, interim } of record.answers ?? []) {
      meter.touch(entries);
      if (error && !interim) showFirst(entries, outcome === 'failed' ? outcome : `is ${outcome}`, reply?.status, error);
    }
  };

  const stop = (): void => {
    cancelTick();
    display.stop();
  };
  return { listener, note: display.note, stop };
}

/** It neither hides the cursor nor turns wrapping off, so that not even SIGKILL can leave the terminal changed. */
function barOn(stream: NodeJS.WriteStream): Display {
  let current: Snapshot | undefined;
  const bar = new cliProgress.SingleBar({
    stream,
    linewrap: true,
    clearOnComplete: true,
    fps: 1,
    barCompleteChar: '█',
    barIncompleteChar: '░',
    format(options, { progress }) {
      // A line that touches the last column wraps on some terminals.
      const width = (stream.columns || 80) - 1;
      const barsize = width < 60 ? 0 : Math.min(30, Math.floor((width - 40) / 4));
      const blocks = barsize > 0 ? `${cliProgress.Format.BarFormat(progress, { ...options, barsize })} ` : '';
      return current ? blocks + progressLine(current, width - blocks.length) : '';
    },
  });
  const draw = (): void => {
    if (!current) return;
    if (!bar.isActive) bar.start(current.total, current.done);
    bar.update(current.done);
    bar.render();
  };
  const erase = (): void => {
    if (!bar.isActive) return;
    // The bar erases the line where the cursor was last saved, and other output may have come since.
    stream.write(SAVE_CURSOR);
    bar.stop();
  };
  return {
    tickMs: BAR_TICK_MS,
    show(snapshot) {
      current = snapshot;
      draw();
    },
    note(line) {
      erase();
      stream.write(`${line}\n`);
      draw();
    },
    stop() {
      erase();
      current = undefined;
    },
  };
}

function logOn(stream: NodeJS.WriteStream, clock: Clock): Display {
  const startMs = clock.nowMs();
  let dueMs = startMs + FIRST_LINE_MS;
  let told: RunStatus['waiting'];
  const note = (line: string): void => void stream.write(`${line}\n`);
  /** Slow pacing is one long wait after another, and is told once. Each pause is told, but not those within it. */
  const isNews = ({ waiting, wallMs }: Snapshot): boolean => {
    if (!waiting || waitLeftMs({ waiting, wallMs }) < LONG_WAIT_MS) return false;
    if (!WAIT_TRAITS[waiting.source].pauses) return waiting.source !== told?.source;
    return (waiting.untilWallMs ?? 0) >= (told?.untilWallMs ?? 0) + LONG_WAIT_MS;
  };
  return {
    tickMs: LOG_TICK_MS,
    show(snapshot) {
      const nowMs = clock.nowMs();
      if (isNews(snapshot)) told = snapshot.waiting;
      else if (nowMs < dueMs) return;
      dueMs = nowMs + Math.min(RAREST_LINE_MS, Math.max(FIRST_LINE_MS, (nowMs - startMs) / 4));
      note(progressLine(snapshot));
    },
    note,
    stop() {},
  };
}
