import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

test('a suspect cell stops the batch before its first request, and a row that has gone stays finished', async () => {
  const api = await startApi();
  const w = workspace();
  w.write('jobs.csv', 'n,tel\n1,555\n2,NULL\n');
  const run = ['run', 'jobs.csv', '--url', api.origin, '--json', '"{{tel}}"'];
  expect((await w.exits(2, run)).stderr).toMatch(/row 2.*line 3.*--blank 'NULL'/is);
  expect(api.seen).toEqual([]);
  await w.exits(0, [...run, '--as-written']);
  await w.exits(0, run);
  expect([api.seen.length, w.outcomes()]).toEqual([2, ['ok', 'ok']]);
});

test("one run's results feed the next, by --where and by a lookup", async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? { status: 422 } : { body: { id: 7 } }));
  const w = workspace();
  w.write('jobs.csv', 'key,tel\na,bad\nb,+1 555\n');
  await w.exits(1, ['run', 'jobs.csv', '--url', api.origin, '--json', '"{{tel}}"', '--pick', 'id=$.id']);
  const sms = ['--url', `${api.origin}/sms/{{id}}`, '--json', '"{{tel}}"', '--where', '{{_outcome}} == ok'];
  await w.exits(0, ['run', 'jobs.ratebatch/results.csv', '--out', 'next', ...sms]);
  expect(api.seen.at(-1)).toMatchObject({ url: '/sms/7', body: '"+1 555"' });
  expect(w.read('next/results.csv')).toMatch(/^\ufeffkey,tel,id,_outcome,_status,_attempts,_error\r\nb,'\+1 555,7,ok,/);
  expect(w.results('next').map(({ row }) => row)).toEqual([2]);

  w.write('notes.csv', 'of\nb\n');
  await w.exits(0, ['run', 'notes.csv', '--url', `${api.origin}/{{of|lookup:jobs.ratebatch/results.csv:key:id}}`]);
  expect(api.seen.at(-1).url).toBe('/7');
});

test('a credential in a cell is in no file, and the masked rows cannot be sent as writes', async () => {
  const api = await startApi(({ url }) => ({ status: 400, body: { message: `bad request to ${url}` } }));
  const w = workspace();
  w.write('jobs.csv', 'v,tok\n1,hush/one+123\n');
  const flags = ['--url', `${api.origin}/?access_token={{tok}}`, '--json', '"{{v}}"'];
  const { stderr } = await w.exits(1, ['run', 'jobs.csv', ...flags]);
  expect(stderr + w.everythingIn('jobs.ratebatch')).not.toContain('hush');
  const again = await w.exits(2, ['run', 'jobs.ratebatch/failed.csv', '--out', 'again', ...flags]);
  expect([again.stderr, api.seen.length]).toEqual([expect.stringMatching(/original/), 1]);
});

test('a column with no file to fill it from is refused, and not sent as a blank', async () => {
  const api = await startApi();
  const { stderr } = await workspace().exits(2, ['run', api.origin, '--json', '{"a":"{{a}}"}', '--out', 'one']);
  expect([stderr, api.seen]).toEqual([expect.stringContaining('Name a file of rows'), []]);
});
