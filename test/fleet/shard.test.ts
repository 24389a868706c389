import { describe, expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

const folder = (index: number, count = 3) => `jobs.shard-${index}-of-${count}.ratebatch`;
const shard = (index: number, count = 3) => ['run', 'jobs.csv', '--shard', `${index}/${count}`];

async function setUp(answer?: Parameters<typeof startApi>[0]) {
  const api = await startApi(answer);
  const space = workspace();
  const rows = Array.from(
    { length: 90 },
    (_, index) => `${api.origin}/${index},POST,${index < 30 ? `g${index % 6}` : ''}`,
  );
  const save = (lines: string[]) => space.write('jobs.csv', `url,method,group\n${lines.join('\n')}\n`);
  save(rows);
  return { api, space, rows, save };
}

describe('--shard', () => {
  it('covers each row once, keeps groups together, and counts only its own rows', async () => {
    const { api, space, rows, save } = await setUp();
    // Equal rows are sent once each.
    save([...rows, rows[89], rows[89]]);
    const endings = await Promise.all([1, 2, 3].map((index) => space.exits(0, shard(index))));

    const parts = [1, 2, 3].map((index) => space.results(folder(index)));
    expect(parts.flatMap((part) => part.map(({ row }) => row)).sort((a, b) => a - b)).toEqual(
      Array.from({ length: 92 }, (_, index) => index + 1),
    );
    expect(api.seen).toHaveLength(92);
    expect(new Set(api.seen.map(({ headers }) => headers['idempotency-key'])).size).toBe(92);
    for (const [at, part] of parts.entries()) {
      expect(JSON.parse(space.read(`${folder(at + 1)}/report.json`)).rows).toMatchObject({
        total: part.length,
        ok: part.length,
        pending: 0,
      });
      expect(
        space
          .read(`${folder(at + 1)}/results.csv`)
          .trimEnd()
          .split('\n'),
      ).toHaveLength(part.length + 1);
      expect(endings[at].stderr).toContain(`All ${part.length} rows are ok`);
      expect([0, 5]).toContain(part.filter(({ input }) => input.group === 'g2').length);
    }
  });

  it('divides by the rows and not their order, so each machine may have its own copy', async () => {
    const { api, space, rows, save } = await setUp();
    await space.exits(0, shard(1));
    save(rows.toReversed());
    await Promise.all([1, 2, 3].map((index) => space.exits(0, shard(index))));
    expect(api.urls()).toEqual(rows.map((_, index) => `/${index}`).sort());
  });

  it("refuses to go on when another shard's row has been edited, or moved to another group", async () => {
    const { api, space, rows, save } = await setUp();
    await space.exits(0, shard(1));
    const sentCount = api.seen.length;
    const foreign = rows.findLastIndex((_, index) => !api.urls().includes(`/${index}`));
    save(rows.with(foreign, `${api.origin}/edited,POST,`));
    expect((await space.exits(2, shard(1))).stderr).toMatch(/another shard's.*--accept-changes/);

    save(rows.map((row, index) => (index < 30 ? row : `${row}moved-${index}`)));
    expect((await space.exits(2, shard(1))).stderr).toContain('moves it to another shard');
    expect(api.seen).toHaveLength(sentCount);
  });

  it('refuses another count, a whole run after a shard, and a shard after a whole run', async () => {
    const { api, space } = await setUp();
    await space.exits(0, shard(1));
    const sentCount = api.seen.length;
    for (const args of [
      shard(1, 4),
      ['run', 'jobs.csv'],
      [...shard(2), '--out', folder(1)],
      ['resume', folder(1), '--shard', '1/2'],
    ]) {
      expect((await space.exits(2, args)).stderr).toContain('begun as --shard 1/3');
    }
    expect(api.seen).toHaveLength(sentCount);

    await space.exits(0, ['run', 'jobs.csv', '--fresh']);
    expect((await space.exits(2, shard(1))).stderr).toContain('begun whole');
  });

  it('never repeats a change that was in flight at a kill', async () => {
    const { api, space } = await setUp(() => api.seen.length === 4 && 'manual');
    const run = space.start([...shard(2), '-c', '1']);
    await until(() => api.seen.length === 4);
    run.child.kill('SIGKILL');
    await run.ended;
    await space.exits(1, ['resume', 'jobs.csv', '--shard', '2/3']);

    expect(new Set(api.urls()).size).toBe(api.seen.length);
    const unknown = space.results(folder(2)).filter(({ outcome }) => outcome === 'unknown');
    expect(unknown.map(({ url }) => url)).toEqual([api.origin + api.seen[3].url]);
    await space.exits(0, ['settle', folder(2), '--done', 'all']);
    await space.exits(0, ['resume', folder(2)]);
    expect(new Set(api.urls()).size).toBe(api.seen.length);
  });

  it.each(['0/3', '4/3', '1', '1/0'])('refuses %s', async (text) => {
    const { space } = await setUp();
    expect((await space.exits(2, ['run', 'jobs.csv', '--shard', text])).stderr).toContain('--shard');
  });
});
