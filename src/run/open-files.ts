import { existsSync, readFileSync } from 'node:fs';
import type { Settings } from '../options/settings.js';
import type { Context } from './context.js';

const LIMITS_FILE = '/proc/self/limits';
/** Node's own, the journal, the input and the result files. */
const OTHER_FILES = 40;
const MIN_IDLE_CONNECTIONS = 128;

/** How many sockets and downloads may be open. Only Linux tells; elsewhere Node raises the limit far enough by itself. */
function spareFiles(): number {
  const limit = existsSync(LIMITS_FILE) ? /^Max open files +(\d+)/m.exec(readFileSync(LIMITS_FILE, 'utf8')) : null;
  return limit ? Number(limit[1]) - OTHER_FILES : Number.POSITIVE_INFINITY;
}

/** A socket, and a file each for a download and an upload. */
function filesPerRequest(settings: Settings): number {
  const requests = [settings, ...settings.steps];
  const saves = requests.some(({ save }) => save !== undefined);
  const uploads = requests.some(({ uploadFile, multipart }) => uploadFile !== undefined || multipart.length > 0);
  return 1 + Number(saves) + Number(uploads);
}

/** Lowers `--concurrency` to what the limit on open files allows, with room for as many idle connections. */
export function withinOpenFileLimit(settings: Settings, context: Context): Settings {
  const concurrency = Math.max(1, Math.floor(spareFiles() / (filesPerRequest(settings) + 1)));
  if (settings.distribute || settings.concurrency <= concurrency) return settings;
  context.say(`--concurrency is lowered to ${concurrency}, to fit the limit on open files. "ulimit -n" raises that.`);
  return { ...settings, concurrency };
}

export function maxIdleConnections(settings: Settings): number {
  const left = spareFiles() - settings.concurrency * filesPerRequest(settings);
  return Math.max(1, Math.min(left, Math.max(MIN_IDLE_CONNECTIONS, settings.concurrency * 2)));
}
