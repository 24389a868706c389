import type { Clock, Random } from '../clock.js';
import type { Journal } from '../journal/journal.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { Backoff } from '../retry/backoff.js';
import type { Hops } from './hops.js';
import type { PairingOptions } from './pack-pairing.js';
import type { Step } from './step.js';
import type { Task } from './task.js';

/** What holds for the whole run. */
export interface ScriptOptions {
  readonly pack: PairingOptions | undefined;
  readonly resendUnknown: boolean;
  readonly maxWaitMs: number;
  readonly backoff: Backoff;
}

/** What the scripts of one invocation share. */
export interface ScriptContext {
  readonly prepared: PreparedRows;
  readonly journal: Journal;
  readonly clock: Clock;
  readonly random: Random;
  readonly hops: Hops;
  readonly steps: readonly Step[];
  readonly options: ScriptOptions;
  /** The steps whose query has been asked for a row that was not yet sent. */
  readonly stepsLookedAt: Set<Step>;
  taskOf(rows: readonly number[]): Task;
}
