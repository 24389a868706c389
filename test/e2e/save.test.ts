import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

async function downloads(names: string[], answer: Parameters<typeof startApi>[0]) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `url,name\n${names.map((name, at) => `${api.origin}/${at + 1},${name}\n`).join('')}`);
  const args = ['run', 'jobs.csv', '--save', 'files/{{name}}', '--backoff-base', '1ms'];
  return { api, w, args, files: () => (existsSync(w.path('files')) ? readdirSync(w.path('files')).sort() : []) };
}

it('saves each ok body byte for byte, past --max-body, and keeps it out of the results', async () => {
  const bytes = randomBytes(12e6);
  const replies = {
    '/1': { body: bytes },
    '/2': { body: gzipSync('unpacked'), headers: { 'content-encoding': 'gzip' } },
    '/3': { status: 302, headers: { location: '/2' } },
    '/4': { status: 404, body: { message: 'no such file' } },
  };
  const { w, args, files } = await downloads(
    ['big.bin', 'packed.txt', 'in/moved.txt', 'gone.txt'],
    ({ url }) => replies[url],
  );
  await w.exits(1, args);
  expect(files()).toEqual(['big.bin', 'in', 'packed.txt']);
  expect(readFileSync(w.path('files/big.bin')).equals(bytes)).toBe(true);
  expect([w.read('files/packed.txt'), w.read('files/in/moved.txt')]).toEqual(['unpacked', 'unpacked']);
  const [big, , , gone] = w.results();
  expect(big).toMatchObject({ body: null, savedTo: w.path('files/big.bin') });
  expect(big.truncated).toBeUndefined();
  expect(gone.error.message).toContain('no such file');
});

it('saves an archive as it was served, and saves no bare error', async () => {
  const archive = gzipSync('tar');
  const { w, args, files } = await downloads(['a.tar.gz', 'b.tgz'], ({ url }) =>
    url === '/1' ? { body: archive, headers: { 'content-encoding': 'gzip' } } : { body: { error: 'expired' } },
  );
  await w.exits(1, args);
  expect([files(), readFileSync(w.path('files/a.tar.gz'))]).toEqual([['a.tar.gz'], archive]);
});

it('leaves an older file as it was when the body breaks off, and replaces it once one is whole', async () => {
  const { w, args, files } = await downloads(['a.txt'], ({ nth }, response) => {
    if (nth > 2) return { body: 'whole' };
    response.writeHead(200, { 'content-length': 100 }).write('half', () => response.destroy());
    return 'manual';
  });
  mkdirSync(w.path('files'));
  w.write('files/a.txt', 'older');
  await w.exits(1, [...args, '--max-attempts', '2']);
  expect([files(), w.read('files/a.txt')]).toEqual([['a.txt'], 'older']);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect([files(), w.read('files/a.txt')]).toEqual([['a.txt'], 'whole']);
});

it('has no half file under the final name after a kill, and none at all after the resume', async () => {
  const { w, args, files } = await downloads(['a.txt'], ({ nth }, response) => {
    if (nth > 1) return { body: 'whole' };
    response.write('a first half that is longer');
    return 'manual';
  });
  const run = w.start(args);
  await until(() => files().length > 0);
  run.child.kill('SIGKILL');
  await run.ended;
  expect(files()).not.toContain('a.txt');
  await w.exits(0, ['resume', 'jobs.csv']);
  expect([files(), w.read('files/a.txt')]).toEqual([['a.txt'], 'whole']);
});

it('bounds only silences by --timeout', async () => {
  const { w, args } = await downloads(['slow.txt', 'silent.txt'], async ({ url }, response) => {
    response.write('.');
    for (let count = 1; url === '/1' && count < 30; count++) response.write(await sleep(50, '.'));
    if (url === '/1') response.end();
    return 'manual';
  });
  await w.exits(1, [...args, '--timeout', '1s', '--max-attempts', '1']);
  expect(w.read('files/slow.txt')).toHaveLength(30);
  expect(w.results()[1].error.code).toBe('timeout');
});

it.each([
  [['a.txt', 'a.txt'], /row 2 \(line 3\): .*row 1/],
  [['../a.txt'], /row 1 \(line 2\): .*out of its folder/],
  [['/a.txt'], /row 1 \(line 2\): .*out of its folder/],
  [[''], /row 1 \(line 2\): .*blank/],
])('refuses the names %j before sending', async (names, message) => {
  const { api, w, args } = await downloads(names, () => ({}));
  expect((await w.exits(2, args)).stderr).toMatch(message);
  expect(api.seen).toEqual([]);
});

it('fails only the rows whose paths cannot be written', async () => {
  const names = ['file/a', 'file/b', 'folder', 'fine'];
  const { w, args, files } = await downloads(names, ({ url }) => url === '/2' && { status: 404 });
  mkdirSync(w.path('files/folder'), { recursive: true });
  w.write('files/file', '');
  await w.exits(1, args);
  expect(w.results().map(({ error }) => error?.code)).toEqual(['save', 'http-404', 'save', undefined]);
  expect(files()).toEqual(['file', 'fine', 'folder']);
});

it('refuses a folder that cannot be made, before sending', async () => {
  const { api, w, args } = await downloads(['a.txt'], () => ({}));
  w.write('files', 'a file');
  expect((await w.exits(2, args)).stderr).toContain('--save: cannot write to its folder');
  expect(api.seen).toEqual([]);
});

it('does not take many paths that cannot be written for an outage', async () => {
  const { w, args } = await downloads(
    Array.from({ length: 40 }, (_, at) => `file/${at}`),
    () => ({}),
  );
  mkdirSync(w.path('files'));
  w.write('files/file', '');
  await w.exits(1, [...args, '--max-outage', '1ms']);
  expect(w.outcomes()).toEqual(Array(40).fill('failed'));
});

it('keeps a variable in the path out of the run folder', async () => {
  const { w } = await downloads(['a.txt'], () => ({ body: 'whole' }));
  await w.exits(0, ['run', 'jobs.csv', '--save', '{{env.SHARE}}/{{name}}'], { env: { SHARE: 'the-secret' } });
  expect(w.read('the-secret/a.txt')).toBe('whole');
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('the-secret');
});
