import { once } from 'node:events';
import { systemClock } from '../clock.js';
import type { Flags } from '../options/flags.js';
import { printResults } from '../output/print.js';
import { startProgress } from '../output/progress.js';
import { renderHtml } from '../report/html.js';
import { verdictOf } from '../report/phrases.js';
import { renderText } from '../report/text.js';
import { report, resume, run } from '../run/commands.js';
import type { Context, Sending } from '../run/context.js';
import type { Ending } from '../run/ending.js';
import { type Findings, settle } from '../run/settle.js';
import { EXIT } from './exit-codes.js';
import type { Io } from './io.js';
import { type SignalWatch, watchSignals } from './signals.js';
import { tuneV8 } from './v8-flags.js';

const DRAINING =
  'Stopping when the requests in flight have finished. A second signal stops now, and leaves changes in flight unknown.';

export function showRun(io: Io, target: string | undefined, flags: Flags): Promise<void> {
  return showBatch(io, (context) => run(target === '-' ? io.stdin : target, flags, context));
}

export function showResume(io: Io, target: string | undefined, flags: Flags): Promise<void> {
  return showBatch(io, (context) => resume(target === '-' ? io.stdin : target, flags, context));
}

export async function showSettle(io: Io, target: string, findings: Findings): Promise<void> {
  const lines = (await settle(target, {}, findings, contextOf(io))).map(
    ({ row, step, outcome, description }) =>
      `row ${row}${step ? `, step ${step}` : ''}: unknown -> ${outcome}  ${description}\n`,
  );
  io.stdout.write(lines.join('') || 'No row is unknown.\n');
}

export async function showReport(io: Io, target: string, format: 'text' | 'json' | 'html'): Promise<void> {
  const { report: facts, folder } = await report(target, {}, contextOf(io));
  const render = { text: renderText, html: renderHtml, json: () => `${JSON.stringify(facts, null, 2)}\n` }[format];
  io.stdout.write(render(facts, folder));
}

function contextOf({ env, cwd, stderr }: Io): Context {
  return { env, cwd, clock: systemClock, random: Math.random, say: (line) => stderr.write(`${line}\n`) };
}

/** Runs a batch in a terminal: with its progress, signals and summary. */
async function showBatch(io: Io, command: (context: Context) => Promise<Ending>): Promise<void> {
  const stop = new AbortController();
  let signals: SignalWatch | undefined;
  const watch = ({ settings, prepared, journal, plan, status, holdUntil }: Sending): (() => void) => {
    tuneV8(plan.selection.count);
    const isShown = !settings.quiet && plan.selection.count > 0;
    const progress = isShown
      ? startProgress({ ledger: journal.ledger, status, stream: io.stderr, term: io.env.TERM, clock: systemClock })
      : undefined;
    if (progress) journal.listen(progress.listener);
    if (settings.print) {
      const print = writingAtReadersPace(io.stdout, holdUntil);
      const sharesTerminal = progress && io.stdout.isTTY && io.stderr.isTTY;
      const write = (line: string): unknown => (sharesTerminal ? progress.note(line.trimEnd()) : print(line));
      journal.listen(printResults(journal, prepared, settings, write));
    }
    signals = watchSignals({
      drain(signal) {
        progress?.note(DRAINING);
        stop.abort(signal);
      },
      beforeLeaving: () => journal.log.flush(),
    });
    return () => progress?.stop();
  };
  try {
    const ending = await command({
      ...contextOf(io),
      signal: stop.signal,
      watch,
    });
    const { verdict, settings, summary } = ending;
    const code = signals?.exitCode() ?? EXIT[verdict];
    if (settings.dryRun) io.stdout.write(summary);
    else if (!settings.quiet) io.stderr.write(summary);
    else if (code !== EXIT.ok) io.stderr.write(`${whyNotOk(ending)}\n`);
    io.exitCode = code;
  } finally {
    signals?.close();
  }
}

/** Holds the run back while the reader is behind, so that lines do not pile up in memory. */
function writingAtReadersPace(stream: NodeJS.WriteStream, holdUntil: Sending['holdUntil']): (line: string) => void {
  let isHeld = false;
  let isGone = false;
  stream.once('error', () => {
    isGone = true;
  });
  return (line) => {
    if (isGone || stream.write(line) || isHeld) return;
    isHeld = true;
    const release = (): void => {
      isHeld = false;
    };
    holdUntil(once(stream, 'drain').then(release, release));
  };
}

/** The one line that `--quiet` still prints. */
function whyNotOk({ stops: [stop], report, counts }: Ending): string {
  const way = counts.unknown > 0 ? ' Resolve the unknown rows with "ratebatch settle", or with --verify-url.' : '';
  return `${stop?.message ?? verdictOf(report)}${way}`.replaceAll('\n', ' ');
}
