import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { ROOT, workspace } from '../support/cli.js';

const FOLDER = join(ROOT, 'fixtures/steps');
const ENV = { API_TOKEN: 'the-secret-token', CLIENT_ID: 'app', CLIENT_SECRET: 'the-secret-client' };

/** Runs a recipe as it stands, but for its origins and waits. */
async function runRecipe(name: string, answer: (seen: Seen & { query: URLSearchParams }) => Scripted) {
  const api = await startApi((seen) => answer({ ...seen, query: new URL(seen.url, 'http://x').searchParams }));
  const w = workspace();
  for (const file of readdirSync(FOLDER)) {
    const text = readFileSync(join(FOLDER, file), 'utf8').replace(/https:\/\/\w+\.example/g, api.origin);
    w.write(
      file,
      text.replace(/verify-after: \w+/, 'verify-after: 50ms').replace(/^ +poll-url:/m, '    poll-every: 5ms\n$&'),
    );
  }
  await w.exits(0, ['run', `${name}.job.yaml`, '--out', 'out'], { env: ENV });
  expect(w.everythingIn('out')).not.toContain('the-secret');
  return { w, api, results: w.results('out') };
}

test('the page lists each recipe', () => {
  const listed = readFileSync(join(ROOT, 'docs/steps.md'), 'utf8').match(/(?<=fixtures\/steps\/)[\w.]+/g);
  expect(listed.toSorted()).toEqual(readdirSync(FOLDER).filter((name) => name.endsWith('.yaml')));
});

test('upsert: a person who stands twice is created once, and then updated', async () => {
  const contacts = [{ id: 1, email: 'ada@example.com' }];
  await runRecipe('upsert', ({ method, url, query, body }) => {
    if (method === 'GET') return { body: { results: contacts.filter(({ email }) => email === query.get('email')) } };
    if (method === 'POST') contacts.push({ id: contacts.length + 1, ...JSON.parse(body) });
    else Object.assign(contacts[Number(url.split('/')[2]) - 1], JSON.parse(body));
    return { body: { id: contacts.length } };
  });
  expect(contacts).toEqual([
    { id: 1, email: 'ada@example.com', phone: '+44 20 7946 0001' },
    { id: 2, email: 'bo@example.org', phone: '+44 20 7946 0002' },
  ]);
});

test('migration: an issue and a comment whose replies are lost are found, and the row goes on', async () => {
  const issues = [];
  let lastId = 0;
  await runRecipe('migration', ({ method, url, query, body }) => {
    const issue = issues[Number(/issues\/(\d+)/.exec(url)?.[1]) - 1];
    if (method === 'GET')
      return { body: issue?.comments ?? issues.filter(({ title }) => title.includes(query.get('q'))) };
    const made = { id: ++lastId, number: issues.length + 1, ...JSON.parse(body), comments: [] };
    (issue?.comments ?? issues).push(made);
    return /Save|Is the form/.test(body) ? 'drop' : { status: 201, body: made };
  });
  expect(issues.map(({ title, comments }) => [title, ...comments.map(({ body }) => body)]).sort()).toEqual([
    ['4001: Login fails', 'Question: Which browser?', 'Answer: All of them'],
    ['4002: The "Save" button is grey', 'Question: Is the form filled in?'],
    ['4003: Typo on the home page'],
  ]);
});

test('export: the file is fetched when it is ready, from a host that does not get the token', async () => {
  const storage = await startApi(({ url }) => ({ headers: { 'content-type': 'text/csv' }, body: `month\n${url}\n` }));
  const { w, results } = await runRecipe('export', ({ method, url, body, nth }) => {
    if (method === 'POST') return { status: 201, body: { id: JSON.parse(body).month, state: 'queued' } };
    return { body: nth < 3 ? { state: 'running' } : { state: 'ready', download_url: storage.origin + url.slice(8) } };
  });
  expect(w.read('exports/2025-02.csv')).toBe('month\n/2025-02\n');
  expect(results[0].picks['order.id']).toBe('2025-01');
  expect(storage.seen.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
});

test('refunds: one that was paid and lost is found, and one that was only lost goes again', async () => {
  const refunds = [];
  let hasLost = false;
  const { results } = await runRecipe('refunds', ({ method, query, body }) => {
    if (method === 'GET') return { body: { data: refunds.filter(({ charge }) => charge === query.get('charge')) } };
    const refund = JSON.parse(body);
    if (refund.reference === 'R-3' && !hasLost) {
      hasLost = true;
      return 'drop';
    }
    refunds.push({ id: `re_${refund.reference}`, ...refund });
    return refund.reference === 'R-2' ? 'drop' : { body: refunds.at(-1) };
  });
  expect(refunds.map(({ reference }) => reference).sort()).toEqual(['R-1', 'R-2', 'R-3', 'R-4']);
  expect(results.map(({ picks }) => picks.refund)).toEqual(['re_R-1', 're_R-2', 're_R-3', 're_R-4']);
});

test('oauth: a token that has run out is replaced', async () => {
  const login = `Basic ${Buffer.from('app:the-secret-client').toString('base64')}`;
  const { results } = await runRecipe('oauth', ({ url, headers, nth }) => {
    if (url === '/oauth/token')
      return headers.authorization === login && { body: { access_token: `the-secret-${nth}` } };
    return headers.authorization === 'Bearer the-secret-2' ? { body: { results: [{ id: 7 }] } } : { status: 401 };
  });
  expect(results.map(({ picks }) => picks.id)).toEqual([7, 7, 7]);
});
