import type { Flags } from '../../src/options/flags.js';
import { numberedRows, type SimulatedReply, simulate } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { createServer, idealMs, isBlind, rowTokens, type ServerSpec } from './pacing-server.js';

export type Score = Awaited<ReturnType<typeof play>>;

/** Runs the real engine against a simulated server, and scores it from the server's side. */
export async function play(spec: ServerSpec, flags: Flags = {}) {
  const clock = new VirtualClock();
  const { ledger, receive } = createServer(spec, clock);
  const tokens = rowTokens(spec);
  const { counts } = await simulate({
    rows: numberedRows(spec.rows, (number) => ({ tokens: tokens[number - 1] })),
    server: ({ path }) =>
      new Promise<SimulatedReply>((resolve) =>
        receive(tokens[Number(path.slice('/items/'.length)) - 1], (status, headers) => resolve({ status, headers })),
      ),
    flags: { concurrency: String(spec.concurrency), ...flags },
    seed: spec.name,
    clock,
  });
  return {
    name: spec.name,
    isBlind: isBlind(spec),
    // Taking a rival's share of a window can beat the ideal, and earns no credit.
    efficiency: counts.ok === spec.rows ? Math.min(1, idealMs(spec) / ledger.spanMs) : 0,
    refused: ledger.refused / ledger.requests,
    refusals: ledger.refused,
    requests: ledger.requests,
    early: ledger.early,
  };
}
