import { isAbsolute, relative, sep } from 'node:path';
import type { Clock, Random } from '../clock.js';
import type { RunStatus } from '../engine/status.js';
import { messageOf, RatebatchError } from '../errors.js';
import type { Sender } from '../http/sender.js';
import type { Input } from '../input/input.js';
import type { Journal, Listener } from '../journal/journal.js';
import type { StartRecord } from '../journal/records.js';
import type { RunFolder } from '../journal/run-folder.js';
import type { Settings } from '../options/settings.js';
import type { Plan } from '../plan/plan.js';
import type { RowIndex } from '../plan/row-index.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { Env } from '../request/template.js';

/** A batch that is about to send, for a door to watch. */
export interface Sending {
  readonly settings: Settings;
  readonly prepared: PreparedRows;
  readonly journal: Journal;
  readonly plan: Plan;
  status(): RunStatus;
  /** Sends nothing more until this has settled. */
  holdUntil(ready: Promise<unknown>): void;
}

/** All that the application knows of the world. The command, the library and the simulations each bring their own. */
export interface Context {
  readonly env: Env;
  readonly cwd: string;
  readonly clock: Clock;
  readonly random: Random;
  /** Stops the run once the requests in flight have finished. A reason that is text is shown as its cause. */
  readonly signal?: AbortSignal | undefined;
  /** Hears what the user should know before the run has ended. */
  say(line: string): void;
  /** Called before the first request. What it returns is called after the last. */
  watch?(sending: Sending): () => void;
  /** In place of the network. */
  readonly sender?: Sender;
  /** In place of the disk: gives the journal, and then no file of the run folder is written. */
  openFolder?(path: string, listeners: readonly Listener[]): RunFolder;
}

/** An input whose every row has been checked. */
export interface CheckedBatch {
  readonly input: Input;
  readonly prepared: PreparedRows;
  readonly rowIndex: RowIndex;
  readonly start: StartRecord;
  readonly settings: Settings;
  readonly folderPath: string;
  /** When the invocation began, by `Clock.nowMs`. */
  readonly beganMs: number;
  readonly context: Context;
}

/** A path as the user would type it. */
export function nearPath(path: string, { cwd }: Pick<Context, 'cwd'>): string {
  const near = relative(cwd, path);
  return near.startsWith('..') || isAbsolute(near) ? path : near || '.';
}

/** Paths are absolute inside the application. This makes those in a message as the user would type them. */
export function withNearPaths(message: string, { cwd }: Pick<Context, 'cwd'>): string {
  const isWordStart = (at: number): boolean => at === 0 || /[\s"'(]/.test(message[at - 1] ?? '');
  return message.replaceAll(cwd + sep, (folder, at: number) => (isWordStart(at) ? '' : folder));
}

/** An error of the system names its file and cause, so it is the user's to mend like one of ours. */
export function isExplained(error: unknown): error is Error {
  return error instanceof RatebatchError || (error instanceof Error && 'syscall' in error);
}

/** Runs a command, whose every refusal becomes a RatebatchError. */
export async function refusing<T>(context: Context, command: () => Promise<T>): Promise<T> {
  try {
    return await command();
  } catch (error) {
    if (!isExplained(error)) throw error;
    const blame = error instanceof RatebatchError ? error : { code: 'system' };
    throw new RatebatchError(withNearPaths(messageOf(error), context), blame);
  }
}
