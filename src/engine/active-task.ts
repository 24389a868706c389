import type { Reply } from '../exchange.js';
import type { Hop, Task } from '../scripts/task.js';
import type { WaitSource } from '../waits.js';

/** A task in the engine's hands, and the history of its present hop. */
export interface ActiveTask {
  readonly task: Task;
  readonly hop: Hop;
  /** The task's change may have been made. */
  doubtful: boolean;
  /** Sending it again relies on the server still knowing its key. */
  leansOnKey: boolean;
  /** The failures held against it. */
  strikes: number;
  /** It has already been counted as a sign of an outage. */
  troubled: boolean;
  restUntilMs: number;
  /** Its last try, if that is to be repeated. */
  last?: {
    readonly endedMs: number;
    readonly waitMs: number;
    readonly source: WaitSource;
    readonly reply: Reply | undefined;
  };
  /** Its last throttle. */
  throttle?: { readonly atMs: number; readonly recoveries: number; readonly suspect: boolean };
}
