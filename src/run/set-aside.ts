import { existsSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Listener } from '../journal/journal.js';
import { JournalDamaged } from '../journal/log.js';
import { isRunFolder, lockRunFolder, viewRunFolder } from '../journal/run-folder.js';
import { counted } from '../text/units.js';
import { type Context, nearPath } from './context.js';

/** `--fresh`: renames a run folder, and says so. Does nothing if there is none. */
export async function setAside(path: string, context: Context): Promise<void> {
  if (!isRunFolder(path) && !existsSync(join(path, 'results.ndjson'))) return;
  if (!isRunFolder(path) && !existsSync(join(path, 'lock'))) return;
  const release = await lockRunFolder(path);
  let held: string;
  try {
    held = await describeChanges(path);
  } finally {
    // Windows cannot rename a folder that has an open file in it.
    if (process.platform === 'win32') release();
  }
  const stamp = statSync(path)
    .mtime.toISOString()
    .replace(/[-:]|\..*/g, '');
  let aside = `${path}.${stamp}`;
  for (let count = 2; existsSync(aside); count++) aside = `${path}.${stamp}-${count}`;
  renameSync(path, aside);
  if (process.platform !== 'win32') release();
  context.say(`The old run folder is now ${nearPath(aside, context)}. ${held}`);
}

async function describeChanges(path: string): Promise<string> {
  const changes = new Set<number>();
  const listener: Listener = (record) => {
    if (record.type === 'intent') {
      for (const entry of record.entries) changes.add(entry);
    }
  };
  try {
    const folder = await viewRunFolder(path, [listener]);
    const { ledger } = folder.journal;
    folder.close();
    ledger.abandonIntents();
    const count = [...changes].filter((entry) => ledger.outcomeOf(entry) === 'ok' || ledger.mayHaveActed(entry)).length;
    const warning = count > 0 ? ' Those still in the file will be sent again.' : '';
    return `It held ${counted(count, 'change')} that went through, or may have.${warning}`;
  } catch (error) {
    if (error instanceof JournalDamaged) return 'Its journal is damaged, so the changes in it cannot be counted.';
    throw error;
  }
}
