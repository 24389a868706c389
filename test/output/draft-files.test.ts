import { readdirSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { DraftFiles } from '../../src/output/draft-files.js';
import { workspace } from '../support/cli.js';

// As on Windows, while Excel has results.csv open.
vi.mock('node:fs', async (original) => {
  const fs = await original();
  const renameSync = (from, to) => {
    if (to.endsWith('results.csv')) throw Object.assign(new Error('operation not permitted'), { code: 'EPERM' });
    fs.renameSync(from, to);
  };
  return { ...fs, renameSync };
});

test('a file that is held open is named, and the others are still replaced', () => {
  const w = workspace();
  w.write('results.csv', 'old');
  const drafts = new DraftFiles(w.dir);
  for (const name of ['results.csv', 'results.ndjson']) drafts.open(name)('new');
  expect(drafts.publish()).toEqual(['results.csv']);
  drafts.discard();
  expect(readdirSync(w.dir).map((name) => `${name} ${w.read(name)}`)).toEqual([
    'results.csv old',
    'results.ndjson new',
  ]);
});
