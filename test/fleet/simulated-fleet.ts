import { SharedPacer } from '../../src/fleet/shared-limit/shared-pacer.js';
import { createStore, type Stored } from '../../src/fleet/shared-limit/store.js';
import type { Flags } from '../../src/options/flags.js';
import { createServer, idealMs, rowTokens, type ServerSpec } from '../simulation/pacing-server.js';
import { seeded } from '../support/random.js';
import { numberedRows, type SimulatedReply, type Simulation, startSimulation } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';

export interface Process extends Pick<Simulation, 'rows' | 'server' | 'flags'> {
  roundTripMs?: number;
}

/** Real engines and shared pacers on one virtual clock. What they swap states through takes time, and can fail. */
export function simulatedFleet() {
  const clock = new VirtualClock();
  const random = seeded('fleet');
  const stored = new Map<string, Stored & { claim?: { writer: string; endsMs: number } }>();
  const link = { isDown: false, swapCount: 0 };
  let processCount = 0;

  const start = ({ roundTripMs = 0.5, ...simulation }: Process) => {
    const notices: string[] = [];
    let isDead = false;
    const forever = new Promise<never>(() => {});
    const store = createStore(
      clock,
      async (key, writer, version, write) => {
        await clock.sleep(roundTripMs * (0.25 + random() / 2));
        if (isDead) return forever;
        if (link.isDown) throw new Error('down');
        link.swapCount += 1;
        const nowMs = clock.nowMs();
        const now = stored.get(key) ?? { version: '', json: '' };
        const isClaimed = now.claim && now.claim.writer !== writer && now.claim.endsMs > nowMs;
        const loses = now.version !== version || (write && isClaimed);
        if (loses && write?.claimMs && !isClaimed) now.claim = { writer, endsMs: nowMs + write.claimMs };
        if (!loses && write) stored.set(key, { version: write.version, json: write.json });
        await clock.sleep(roundTripMs / 2);
        return { atMs: clock.epochMs + nowMs, stored: loses ? { version: now.version, json: now.json } : undefined };
      },
      clock.epochMs,
    );
    let pacer: SharedPacer;
    const { ended, engine } = startSimulation({
      ...simulation,
      server: (request) => (isDead ? forever : simulation.server(request, clock)),
      clock,
      seed: ++processCount,
      openPacer(options, _, draw) {
        const sharing = {
          retryNow: simulation.flags?.retryNow === true,
          isWorker: false,
          budgetName: simulation.flags?.budget,
          onRedisDown: (_cause, count) => notices.push(`down 1/${count}`),
          onRedisBack: () => notices.push('back'),
        };
        pacer = new SharedPacer({ ...options, ...sharing }, store, clock, draw);
        return pacer;
      },
    });
    return {
      notices,
      ended: ended.then((result) => pacer.close().then(() => result)),
      kill() {
        isDead = true;
        engine.stop({ reason: 'signal', message: '' });
      },
    };
  };
  return { clock, link, stored, start };
}

/** Divides a server's rows among processes, and scores them together from the server's side. */
export async function playTogether(
  spec: ServerSpec,
  count: number,
  flags: Flags = {},
  roundTripMs?: number,
  meddle?: (fleet: ReturnType<typeof simulatedFleet>) => void,
) {
  const fleet = simulatedFleet();
  const { clock, link, start } = fleet;
  meddle?.(fleet);
  const { ledger, receive } = createServer(spec, clock);
  const tokens = rowTokens(spec);
  const rows = numberedRows(spec.rows, (number) => ({ tokens: tokens[number - 1] }));
  const processes = Array.from({ length: count }, (_, index) =>
    start({
      rows: rows.filter((_, row) => row % count === index),
      server: ({ path }) =>
        new Promise<SimulatedReply>((resolve) =>
          receive(Number(path.slice('/items/'.length)) - 1, (status, headers) => resolve({ status, headers })),
        ),
      flags: { concurrency: String(spec.concurrency), ...flags },
      roundTripMs,
    }),
  );
  const results = await clock.run(Promise.all(processes.map(({ ended }) => ended)));
  const timesMs = results.map(({ elapsedMs }) => elapsedMs);
  return {
    okCount: results.reduce((sum, { counts }) => sum + counts.ok, 0),
    efficiency: idealMs({ ...spec, concurrency: spec.concurrency * count }) / ledger.spanMs,
    refused: ledger.refused / ledger.requests,
    early: ledger.early,
    /** The first to finish, over the last. */
    fairness: Math.min(...timesMs) / Math.max(...timesMs),
    swapsPerRequest: link.swapCount / ledger.requests,
  };
}
