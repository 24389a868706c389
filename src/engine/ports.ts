import type { Clock, Random } from '../clock.js';
import type { HealthOptions } from '../health/host-health.js';
import type { Sender } from '../http/sender.js';
import type { Journal } from '../journal/journal.js';
import type { Pacer } from '../pacing/pacer.js';
import type { RetryPolicy } from '../retry/decide.js';
import type { TaskSource } from '../scripts/task.js';

/** All that the engine knows of the world. */
export interface EnginePorts {
  readonly source: TaskSource;
  readonly sender: Sender;
  readonly journal: Journal;
  readonly pacer: Pacer;
  readonly clock: Clock;
  readonly random: Random;
}

export interface EngineOptions extends RetryPolicy, HealthOptions {
  readonly concurrency: number;
  /** The most tasks that have begun and not ended. */
  readonly maxOpen: number;
  readonly maxFailures: number;
  readonly resendUnknown: boolean;
}
