import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const lookUp = (origin: string) => ['run', 'jobs.csv', '--url', `${origin}/zip/{{zip}}`, '--dedupe'];

it('gives equal reads one request, and each row its own result', async () => {
  const api = await startApi(({ url }) => ({ body: { url } }));
  const w = workspace();
  w.write('jobs.csv', 'name,zip\nAda,1\nBo,2\nCy,1\nDi,1\n');
  await w.exits(0, [...lookUp(api.origin), '--pick', 'asked=$.url']);
  expect(api.urls()).toEqual(['/zip/1', '/zip/2']);
  const rows = w.results().map(({ input, picks }) => `${input.name} ${picks.asked}`);
  expect(rows).toEqual(['Ada /zip/1', 'Bo /zip/2', 'Cy /zip/1', 'Di /zip/1']);
  expect(JSON.parse(w.read('jobs.ratebatch/report.json')).savings).toMatchObject({ total: 2, dedupe: 2 });
});

it('answers a row that is added later from its finished twin', async () => {
  const api = await startApi(({ url }) => ({ body: { url } }));
  const w = workspace();
  w.write('jobs.csv', 'name,zip\nAda,1\n');
  await w.exits(0, lookUp(api.origin));
  w.write('jobs.csv', 'name,zip\nAda,1\nBo,1\nCy,2\n');
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(api.urls()).toEqual(['/zip/1', '/zip/2']);
  expect(w.results().map(({ body }) => body.url)).toEqual(['/zip/1', '/zip/1', '/zip/2']);
});

it('fails equal rows together, and tries them again as one', async () => {
  const api = await startApi(({ nth }) => nth === 1 && { status: 404 });
  const w = workspace();
  w.write('jobs.csv', 'name,zip\nAda,1\nBo,1\n');
  await w.exits(1, lookUp(api.origin));
  expect(w.outcomes()).toEqual(['failed', 'failed']);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(api.seen).toHaveLength(2);
});

it.each([
  ['POSTs', [{ method: 'POST' }, { method: 'POST' }]],
  ['PUTs', [{ method: 'PUT' }, { method: 'PUT' }]],
  ['DELETEs', [{ method: 'DELETE' }, { method: 'DELETE' }]],
  ['a GET and a HEAD', [{ method: 'GET' }, { method: 'HEAD' }]],
  ['reads with other headers', [{ 'header.accept-language': 'de' }, { 'header.accept-language': 'fr' }]],
  ['reads with other credentials', [{ 'header.x-api-key': 'key-of-ada' }, { 'header.x-api-key': 'key-of-bo' }]],
  ['reads around a change in a group', [{ group: 'g' }, { group: 'g', method: 'POST' }, { group: 'g' }]],
])('never merges %s', async (_, rows) => {
  const api = await startApi();
  const w = workspace();
  w.write('jobs.ndjson', rows.map((row) => JSON.stringify({ url: api.origin, ...row })).join('\n'));
  await w.exits(0, ['run', 'jobs.ndjson', '--dedupe']);
  expect(api.seen).toHaveLength(rows.length);
});

it('shares a whole list of pages, in flight or finished', async () => {
  const api = await startApi(({ url }) =>
    url === '/2' ? { body: [2] } : { body: [1], headers: { link: '</2>; rel=next' } },
  );
  const w = workspace();
  w.write('jobs.csv', 'name,zip\nAda,1\nBo,1\nCy,1\n');
  await w.exits(0, [...lookUp(api.origin), '--paginate', '--max-rows', '2']);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(w.results().map(({ body }) => body)).toEqual(Array(3).fill([[1], [2]]));
  expect(api.seen).toHaveLength(2);
});
