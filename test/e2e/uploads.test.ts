import { appendFileSync, mkdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

test('a refused upload goes again byte for byte, and a finished one not at all, unless its file is another', async () => {
  const api = await startApi(({ nth }) => nth === 1 && { status: 429, headers: { 'retry-after': 0 } });
  const w = workspace();
  mkdirSync(w.path('in'));
  w.write('in/scan.txt', 'é'.repeat(100_000));
  w.write('in/jobs.csv', 'path,note\nscan.txt,@jobs.csv\n');
  await w.exits(0, [
    'run',
    'in/jobs.csv',
    '--url',
    api.origin,
    '-F',
    'f=@{{path}}',
    '-F',
    'n={{note}}',
    '--backoff-base',
    '1ms',
  ]);
  const [first, second] = api.seen;
  expect([second.body === first.body, second.headers]).toEqual([true, first.headers]);
  const form = await new Response(second.body, {
    headers: { 'content-type': second.headers['content-type'] },
  }).formData();
  expect([form.get('n'), form.get('f').size]).toEqual(['@jobs.csv', 200_000]);

  await w.exits(0, ['resume', 'in/jobs.csv']);
  appendFileSync(w.path('in/scan.txt'), '!');
  expect((await w.exits(2, ['resume', 'in/jobs.csv'])).stderr).toMatch(/--accept-changes/);
  expect(api.seen).toHaveLength(2);
});

test('a file that changes during the run is not sent, and leaves no doubt', async () => {
  const w = workspace();
  const api = await startApi(() => void w.write('b.txt', 'changed'));
  for (const name of ['a', 'b']) w.write(`${name}.txt`, name);
  w.write('jobs.csv', 'path\na.txt\nb.txt\n');
  const { stderr } = await w.call(['run', 'jobs.csv', '--url', api.origin, '-X', 'POST', '-T', '{{path}}', '-c', '1']);
  expect([api.seen.map(({ body }) => body), stderr]).toEqual([['a'], expect.stringMatching(/b\.txt has changed/)]);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(api.seen.map(({ body }) => body)).toEqual(['a', 'changed']);
});
