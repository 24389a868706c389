import { Engine } from '../engine/engine.js';
import type { EnginePorts } from '../engine/ports.js';
import { earlierSends } from '../journal/earlier-sends.js';
import type { Journal } from '../journal/journal.js';
import type { StartRecord } from '../journal/records.js';
import type { Settings } from '../options/settings.js';
import { createPacer } from '../pacing/create-pacer.js';
import type { PacingOptions } from '../pacing/pacer.js';
import { type Plan, planBatch } from '../plan/plan.js';
import type { OpenBatch } from '../plan/reconcile.js';
import type { Wrappers } from '../plan/task-maker.js';
import type { TaskSource } from '../scripts/task.js';

export interface Ports extends Pick<EnginePorts, 'sender' | 'clock' | 'random'> {
  /** That of the folder which has just been set aside. Its requests still count against stated limits. */
  readonly formerJournal?: Journal | undefined;
  readonly wrappers?: Wrappers | undefined;
  /** Gives the ports that take the place of a lone run's. */
  readonly join?: ((source: TaskSource, pacing: PacingOptions) => Partial<EnginePorts>) | undefined;
}

/** Plans an invocation, and puts its engine together. Nothing here touches a file or the network. */
export function wire(
  batch: OpenBatch,
  start: StartRecord,
  settings: Settings,
  ports: Ports,
): { plan: Plan; engine: Engine } {
  const { journal } = batch;
  const { sender, clock, random } = ports;
  const plan = planBatch(batch, start, settings, { ...ports.wrappers, clock, random });
  const { source } = plan;
  const pacing: PacingOptions = {
    ...settings,
    pauses: journal.ledger.pauses,
    onPause: (pause) => journal.append({ type: 'pause', ...pause }),
    *earlierSends() {
      for (const one of [ports.formerJournal, journal]) if (one) yield* earlierSends(one);
    },
    onNotice: (message) => journal.append({ type: 'notice', atMs: clock.wallMs(), code: 'pacing', message }),
  };
  const joined = ports.join?.(source, pacing);
  const pacer = joined?.pacer ?? createPacer(pacing, clock, random);
  return { plan, engine: new Engine({ source, sender, journal, clock, random, ...joined, pacer }, settings) };
}
