import type { Fault } from '../exchange.js';
import type { RowHistory } from '../health/observations.js';
import type { RowCookies } from '../http/cookies.js';
import type { WorkLane } from '../lanes/lanes.js';
import type { Hop, Task } from '../scripts/task.js';
import type { WaitSource } from '../waits.js';

/** A task in the engine's hands, at one of its hops. It may wait for long, so it holds no reply. */
export interface ActiveTask extends HopProgress {
  readonly task: Task;
  /** The lane of the request that the row itself made, which a redirect or a poll may have led away from. */
  readonly homeLane: WorkLane;
  /** For the read that tests an account: the lane whose rows were turned away. */
  readonly controls: WorkLane | undefined;
  readonly history: RowHistory;
  /** What has signed any of its hops. */
  readonly token: Hop['token'];
  cookies: RowCookies | undefined;
}

export interface HopProgress {
  readonly hop: Hop;
  /** The write of the hop's entries may have been made. */
  doubtful: boolean;
  /** Sending it again relies on the server still knowing its key. */
  leansOnKey: boolean;
  /** The failures held against it. */
  failures: number;
  /** Why an earlier attempt may have reached the server unanswered. */
  lost: Fault | undefined;
  /** The last attempt, if that is to be repeated. */
  last: { readonly endedMs: number; readonly waitMs: number; readonly source: WaitSource } | undefined;
}
