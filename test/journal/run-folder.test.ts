import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { JOURNAL_FORMAT } from '../../src/journal/records.js';
import { openRunFolder, viewRunFolder } from '../../src/journal/run-folder.js';

vi.mock('node:fs', async (original) => {
  const real: typeof fs = await original();
  return { ...real, fsyncSync: vi.fn(real.fsyncSync), renameSync: vi.fn(real.renameSync) };
});

const OLD_FOLDER = new URL('../../fixtures/run-format-1/killed-in-row.ratebatch', import.meta.url);
const failing = (code: string) => () => {
  throw Object.assign(new Error(code), { code });
};

function place() {
  const dir = fs.mkdtempSync(join(tmpdir(), 'ratebatch-test-'));
  onTestFinished(() => fs.rmSync(dir, { recursive: true, force: true }));
  const path = join(dir, 'jobs.ratebatch');
  return { path, journalPath: join(path, 'journal') };
}

async function begun() {
  const { path, journalPath } = place();
  const folder = await openRunFolder(path);
  onTestFinished(folder.close);
  const note = (rules: string) => {
    folder.journal.append({ type: 'rules', rules });
    return folder.journal.log.sync();
  };
  folder.journal.append({ type: 'batch', format: JOURNAL_FORMAT, salt: 's' });
  await note('first');
  return { path, journalPath, folder, note };
}

async function ledgerOf(path: string, open = openRunFolder) {
  const folder = await open(path);
  folder.close();
  return folder.journal.ledger;
}

describe('the lock', () => {
  test.each([[[]], [['lock']], [['journal']]])('holds when %j is deleted', async (names) => {
    const { path, folder } = await begun();
    for (const name of names) fs.rmSync(join(path, name));
    await expect(openRunFolder(path)).rejects.toThrow('in use');
    folder.close();
    expect((await ledgerOf(path)).rules).toBe('first');
  });

  test('keeps out, and is kept out by, a process that has only the lock on the file', async () => {
    const { tryLock } = createRequire(import.meta.url)('fs-native-extensions');
    const { path, folder } = await begun();
    const fd = fs.openSync(join(path, 'lock'), 'a+');
    onTestFinished(() => fs.closeSync(fd));
    expect(tryLock(fd)).toBe(false);
    folder.close();
    expect(tryLock(fd)).toBe(true);
    await expect(openRunFolder(path)).rejects.toThrow('in use');
  });

  test('shows a viewer whether the batch is running', async () => {
    const { path, folder } = await begun();
    const isLive = async () => {
      const view = await viewRunFolder(path);
      view.close();
      return view.live;
    };
    fs.rmSync(join(path, 'lock'));
    expect(await isLive()).toBe(true);
    folder.close();
    expect([await isLive(), fs.readdirSync(path)]).toEqual([false, ['journal']]);
  });
});

describe('a journal that is meddled with', () => {
  test.each([
    ['removed', ({ journalPath }) => fs.rmSync(journalPath)],
    ['removed with its folder', ({ path }) => fs.rmSync(path, { recursive: true })],
    ['emptied', ({ journalPath }) => fs.writeFileSync(journalPath, '')],
    [
      'replaced',
      ({ journalPath }) => {
        fs.writeFileSync(`${journalPath}.new`, '');
        fs.renameSync(`${journalPath}.new`, journalPath);
      },
    ],
  ])('is put back by the next sync when it is %s', async (_, meddle) => {
    const batch = await begun();
    expect(batch.folder.check()).toBeUndefined();
    meddle(batch);
    await batch.note('second');
    expect((await ledgerOf(batch.path, viewRunFolder)).rules).toBe('second');
    expect(batch.folder.check()).toMatchObject({ reason: 'journal', message: expect.stringContaining('put back') });
    await batch.note('third');
    batch.folder.close();
    expect((await ledgerOf(batch.path)).rules).toBe('third');
  });

  test('is saved when it cannot be put back, and nothing goes on until it has been', async () => {
    const { path, journalPath, folder, note } = await begun();
    fs.rmSync(journalPath);
    fs.mkdirSync(journalPath);
    expect(folder.check().message).toContain(`${journalPath}.saved`);
    await note('second');
    folder.close();
    fs.rmdirSync(journalPath);
    await expect(openRunFolder(path)).rejects.toThrow(`${journalPath}.saved`);
    fs.renameSync(`${journalPath}.saved`, journalPath);
    expect((await ledgerOf(path)).rules).toBe('second');
  });

  test('is put back when an older copy is written over it, however long it is', async () => {
    const { path, journalPath, folder, note } = await begun();
    for (const letter of 'abc') await note(letter.repeat(2_000_000));
    const older = fs.readFileSync(journalPath);
    await note('d'.repeat(3_000_000));
    const whole = fs.readFileSync(journalPath);
    fs.writeFileSync(journalPath, older);
    expect(folder.check().message).toContain('put back');
    folder.close();
    expect([fs.readFileSync(journalPath).equals(whole), (await ledgerOf(path)).rules[0]]).toEqual([true, 'd']);
  });

  test('stops the run, and is refused later, when the copy written over it lacks too much', async () => {
    const { path, journalPath, folder, note } = await begun();
    const older = fs.readFileSync(journalPath);
    await note('a'.repeat(5_000_000));
    fs.writeFileSync(journalPath, older);
    await note('third');
    expect(folder.journal.log.failure.message).toContain('overwritten');
    folder.close();
    await expect(openRunFolder(path)).rejects.toThrow('damaged');
  });
});

test('a mount that cannot sync a folder can still hold a batch', async () => {
  vi.mocked(fs.fsyncSync).mockImplementationOnce(failing('EINVAL'));
  expect((await begun()).folder.journal.log.failure).toBeUndefined();
});

describe('a folder of format 1', () => {
  function old() {
    const { path, journalPath } = place();
    fs.cpSync(OLD_FOLDER, path, { recursive: true });
    return { path, journalPath, before: fs.readFileSync(journalPath, 'utf8') };
  }
  const summary = (ledger) => [...ledger.layout].map((entry) => [ledger.outcomeOf(entry), ledger.attemptsOf(entry)]);
  const WHOLE = [
    ['ok', 1],
    ['ok', 1],
    ['ok', 1],
    ['unknown', 1],
    ['pending', 0],
  ];

  test('is not changed by a look', async () => {
    const { path, journalPath, before } = old();
    expect(summary(await ledgerOf(path, viewRunFolder))).toEqual(WHOLE);
    expect([fs.readdirSync(path), fs.readFileSync(journalPath, 'utf8')]).toEqual([['journal'], before]);
  });

  test('gets a first line that the first release refuses', async () => {
    const { path, journalPath } = old();
    expect(summary(await ledgerOf(path))).toEqual(WHOLE);
    expect(fs.readFileSync(journalPath, 'utf8')).toMatch(/^\w{8} \{"type":"batch","format":2,/);
    expect(fs.readdirSync(path)).toEqual(['journal', 'lock']);
  });

  test('loses nothing when its upgrade is cut short', async () => {
    const { path, journalPath, before } = old();
    vi.mocked(fs.renameSync).mockImplementationOnce(failing('EIO'));
    await expect(openRunFolder(path)).rejects.toThrow('EIO');
    expect(fs.readFileSync(journalPath, 'utf8')).toBe(before);
    // What a kill leaves.
    fs.writeFileSync(`${journalPath}.upgrade`, 'half'.repeat(5000));
    expect(summary(await ledgerOf(path))).toEqual(WHOLE);
  });

  test('is left as it is when it is damaged', async () => {
    const { path, journalPath, before } = old();
    fs.writeFileSync(journalPath, before.replace('r-A3', 'r-A9'));
    await expect(openRunFolder(path)).rejects.toThrow(/damaged: line \d+/);
    expect(fs.readFileSync(journalPath, 'utf8')).toBe(before.replace('r-A3', 'r-A9'));
  });
});
