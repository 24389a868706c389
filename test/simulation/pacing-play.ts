import type { Flags } from '../../src/options/flags.js';
import { createPacer } from '../../src/pacing/create-pacer.js';
import { numberedRows, type SimulatedReply, simulate } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { alwaysFails, createServer, idealMs, isBlind, rowTokens, type ServerSpec } from './pacing-server.js';

export type Score = Awaited<ReturnType<typeof play>>;

/** Puts off the timers of the clock that fall in a freeze. Returns a clock whose timers still fire, for the server. */
function freezeAllBut(clock: VirtualClock, { everyMs, forMs }: ServerSpec['freezes']) {
  const running = { ...clock };
  clock.after = (delayMs, callback) => {
    const leftMs = everyMs - ((clock.nowMs() + Math.max(0, delayMs)) % everyMs);
    return running.after(Math.max(0, delayMs) + (leftMs <= forMs ? leftMs + 0.001 : 0), callback);
  };
  return running;
}

/** Runs the real engine against a simulated server, and scores it from the server's side. */
export async function play(spec: ServerSpec, flags: Flags = {}) {
  const clock = new VirtualClock();
  const { ledger, receive } = spec.freezes
    ? createServer(spec, freezeAllBut(clock, spec.freezes), (read) => clock.after(0, read))
    : createServer(spec, clock);
  const tokens = rowTokens(spec);
  const notices: string[] = [];
  const { outcomes } = await simulate({
    rows: numberedRows(spec.rows, (number) => ({ tokens: tokens[number - 1] })),
    server: ({ path }) =>
      new Promise<SimulatedReply>((resolve) =>
        receive(Number(path.slice('/items/'.length)) - 1, (status, headers) => resolve({ status, headers })),
      ),
    flags: { concurrency: String(spec.concurrency), ...flags },
    openPacer: (options, ...rest) => createPacer({ ...options, onNotice: (text) => notices.push(text) }, ...rest),
    seed: spec.name,
    clock,
  });
  const isDone = outcomes.every((outcome, row) => (outcome === 'ok') !== alwaysFails(spec, row));
  return {
    name: spec.name,
    isBlind: isBlind(spec),
    // Taking a rival's share of a window can beat the ideal, and earns no credit.
    efficiency: isDone ? Math.min(1, idealMs(spec, ledger.raided) / ledger.spanMs) : 0,
    refused: ledger.refused / ledger.requests,
    refusals: ledger.refused,
    requests: ledger.requests,
    notices,
    early: ledger.early,
  };
}
