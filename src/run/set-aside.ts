import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { messageOf } from '../errors.js';
import type { Ledger } from '../journal/ledger.js';
import { JournalDamaged } from '../journal/log.js';
import { isRunFolder, lockRunFolder, viewRunFolder } from '../journal/run-folder.js';
import { counted } from '../text/units.js';
import { type Context, isExplained, nearPath } from './context.js';

/** Marks a folder that `--rerun` set aside, and holds when. `--keep` deletes no other. */
const RERUN_MARK = '.set-aside-by-rerun';

/** `--fresh`: renames a run folder, whatever state it is in, and says what it held. Gives its new path. */
export async function startFresh(path: string, context: Context): Promise<string | undefined> {
  const hasLostItsJournal = ['results.ndjson', 'lock'].every((name) => existsSync(join(path, name)));
  if (!isRunFolder(path) && !hasLostItsJournal) return undefined;
  let held = 'Its journal is damaged, so the changes in it cannot be counted.';
  const aside = await setAside(path, async () => {
    held = (await ledgerIn(path).then(describeHeld, unlessDamaged)) ?? held;
    rmSync(join(path, RERUN_MARK), { force: true });
    return true;
  });
  if (aside) context.say(`The old run folder is now ${nearPath(aside, context)}. ${held}`);
  return aside;
}

/** `--rerun`: renames a run folder only if its batch is finished. Gives its new path. */
export async function startAgainIfFinished(path: string, context: Context): Promise<string | undefined> {
  if (!isRunFolder(path)) return undefined;
  return setAside(path, async () => {
    if (!(await isDueAgain(path))) return false;
    writeFileSync(join(path, RERUN_MARK), `${context.clock.wallMs()}\n`);
    return true;
  });
}

/** Whether `--rerun` would start anew. A run that was killed while it wrote its results has yet to deliver them. */
export async function isDueAgain(path: string): Promise<boolean> {
  const ledger = await ledgerIn(path);
  return ledger.isFinished() && ledger.hasResults;
}

/** `--keep`: deletes all but the last `count` of the folders that `--rerun` set aside from this path. */
export async function keepLast(count: number, path: string, context: Context): Promise<void> {
  if (!existsSync(dirname(path))) return;
  const stem = basename(path);
  const newestFirst = readdirSync(dirname(path))
    .filter((name) => isSetAside(name) && withoutStamp(name) === stem)
    .map((name) => join(dirname(path), name))
    .filter((aside) => existsSync(join(aside, RERUN_MARK)))
    .map((aside) => ({ aside, atMs: Number(readFileSync(join(aside, RERUN_MARK), 'utf8')) }))
    .sort((one, other) => other.atMs - one.atMs);
  for (const { aside } of newestFirst.slice(count)) {
    try {
      (await lockRunFolder(aside))();
      rmSync(aside, { recursive: true });
    } catch (error) {
      if (!isExplained(error)) throw error;
      context.say(`Warning: --keep could not delete ${nearPath(aside, context)}: ${messageOf(error)}`);
    }
  }
}

export function isSetAside(name: string): boolean {
  return withoutStamp(name) !== name;
}

function withoutStamp(name: string): string {
  return name.replace(/\.\d{8}T\d{6}(-\d+)?$/, '');
}

export async function ledgerIn(path: string): Promise<Ledger> {
  const folder = await viewRunFolder(path);
  folder.close();
  return folder.journal.ledger;
}

export function unlessDamaged(error: unknown): undefined {
  if (!(error instanceof JournalDamaged)) throw error;
}

/** Renames a folder after the time of its last change, if `isDue` says so. One lock covers both. */
async function setAside(path: string, isDue: () => Promise<boolean>): Promise<string | undefined> {
  const { mtime } = statSync(path);
  const stamp = mtime.toISOString().replace(/[-:]|\..*/g, '');
  let release: (() => void) | undefined = await lockRunFolder(path);
  try {
    if (!(await isDue())) return undefined;
    // Windows cannot rename a folder that has an open file in it.
    if (process.platform === 'win32') {
      release();
      release = undefined;
    }
    let aside = `${path}.${stamp}`;
    for (let count = 2; existsSync(aside); count++) aside = `${path}.${stamp}-${count}`;
    renameSync(path, aside);
    return aside;
  } finally {
    release?.();
  }
}

function describeHeld(ledger: Ledger): string {
  ledger.abandonIntents();
  let count = 0;
  for (let entry = 0; entry < ledger.entryCount; entry++) {
    if (ledger.steps.rowOf(entry) === undefined && ledger.hasWritten(entry)) count += 1;
  }
  const again = count > 0 ? ' Those still in the file will be sent again.' : '';
  const advice = ledger.isFinished()
    ? ''
    : ' It was unfinished: --rerun, in place of --fresh, would have gone on with it.';
  return `It held ${counted(count, 'change')} that went through, or may have.${again}${advice}`;
}
