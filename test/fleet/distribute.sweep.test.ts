import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';
import { describeWithRedis, freePort } from '../support/redis.js';
import { itInSoak } from '../support/sweep.js';
import { csv, fleetWorkspace, gate } from './support.js';

const SECRET = 'sk/live "4242" & more';
const urls = (origin: string, count: number) => csv('url', count, (number) => `${origin}/items/${number}`);

describeWithRedis('run --distribute', () => {
  it('waits for a worker and says so, gathers the usual folder, and leaves nothing in Redis', async () => {
    const api = await startApi(({ url, nth }) =>
      url === '/items/7' ? { status: 404 } : url === '/items/9' && nth === 1 ? { status: 500 } : { body: { url } },
    );
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 60));
    const run = space.start(space.distribute('--backoff-base', '10ms', '--pick', 'path=$.url'));
    await until(() => run.output.stderr.includes('Waiting for a worker'));
    expect(run.output.stderr).toContain(`ratebatch worker --redis ${space.redis.url} --allow-origin ${api.origin}`);
    await space.worker(api.origin);

    expect((await run.ended).code).toBe(1);
    const results = space.results();
    expect(results.filter(({ outcome }) => outcome !== 'ok').map(({ row, status }) => [row, status])).toEqual([
      [7, 404],
    ]);
    expect(results[8]).toMatchObject({ attempts: 2, picks: { path: '/items/9' } });
    expect(api.seen).toHaveLength(61);
    await until(async () => (await space.client.dbsize()) === 0);
  });

  it("fills in the worker's own credentials, each escaped for its place, and none passes through Redis", async () => {
    const api = await startApi(({ url, headers, body }) => ({
      headers: {
        'set-cookie': 'session=fresh-cookie',
        ...(!url.includes('page') && { link: `<${url}&page=2>; rel="next"` }),
      },
      body: { url, body: JSON.parse(body), sent: [headers.authorization, headers['x-api-key']] },
    }));
    const space = await fleetWorkspace();
    const heard = await space.overhear();
    space.write('jobs.csv', 'note\n{{env.KEY}}\n');
    await space.worker(api.origin, ['--allow-env', 'KEY'], { env: { KEY: SECRET } });
    const request = [
      '--url',
      `${api.origin}/a?key={{env.KEY}}`,
      '-u',
      'me:{{env.KEY}}',
      '-H',
      'X-Api-Key: {{env.KEY}}',
    ];
    const body = ['--json', '{"key":"{{env.KEY}}","note":"{{note}}"}', '--idempotent', '--paginate'];
    await space.exits(0, space.distribute(...request, ...body), { env: { KEY: 'the-coordinators-own' } });

    const login = Buffer.from(`me:${SECRET}`).toString('base64');
    expect(api.seen.map(({ url }) => new URL(url, api.origin).searchParams.get('key'))).toEqual([SECRET, SECRET]);
    expect(api.seen[1].headers).toMatchObject({ authorization: `Basic ${login}`, 'x-api-key': SECRET });
    expect(JSON.parse(api.seen[1].body)).toEqual({ key: SECRET, note: '{{env.KEY}}' });
    const bodies = [...heard().matchAll(/"body":"([\w+/=]+)"/g)].map(([, text]) => Buffer.from(text, 'base64'));
    expect(bodies).toHaveLength(2);
    for (const text of [heard(), bodies.join(), space.everythingIn('jobs.ratebatch')]) {
      for (const secret of ['4242" &', '4242\\" &', '4242%22', login, 'coordinators-own', 'fresh-cookie']) {
        expect(text).not.toContain(secret);
      }
    }
    expect(space.results()[0].body[1].body).toEqual({ key: '***', note: '{{env.KEY}}' });
  });

  it('sends nothing outside --allow-origin, by a row or by a redirect', async () => {
    const other = await startApi();
    const api = await startApi(
      ({ url }) => url === '/moved' && { status: 302, headers: { location: `${other.origin}/x` } },
    );
    const space = await fleetWorkspace();
    space.write('jobs.csv', `url\n${api.origin}/fine\n${api.origin}/moved\n${other.origin}/direct\n`);
    await space.worker(api.origin);
    await space.exits(1, space.distribute());

    expect(other.seen).toEqual([]);
    expect(space.outcomes()).toEqual(['ok', 'failed', 'failed']);
    for (const { error } of space.results().slice(1)) expect(error.message).toContain(`--allow-origin ${other.origin}`);
  });

  itInSoak('stops with its rows pending when no worker may send them, and goes on with one that may', async () => {
    const api = await startApi();
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 30));
    const launch = { env: { TOKEN: 'token-of-the-worker' } };
    await space.worker(api.origin, [], launch);
    const { stderr } = await space.exits(3, space.distribute('-H', 'Authorization: Bearer {{env.TOKEN}}'));
    expect(stderr).toContain('it was not started with --allow-env TOKEN');
    expect(api.seen).toEqual([]);
    expect(new Set(space.outcomes())).toEqual(new Set(['pending']));

    await space.worker(api.origin, ['--allow-env', 'TOKEN'], launch);
    await space.exits(0, ['resume', 'jobs.csv']);
    expect(api.seen).toHaveLength(30);
  });

  itInSoak('keeps groups in order, and a stated limit over all the workers', async () => {
    const arrivalsMs: number[] = [];
    const api = await startApi(() => void arrivalsMs.push(performance.now()));
    const space = await fleetWorkspace();
    space.write(
      'jobs.csv',
      csv('url,method,group', 60, (number) => `${api.origin}/${number % 10}/${number},PUT,g${number % 10}`),
    );
    await Promise.all([1, 2, 3].map(() => space.worker(api.origin)));
    await space.exits(0, space.distribute('--limit', '20/s'));

    const ofGroup = api.seen.map(({ url }) => url).filter((url) => url.startsWith('/3/'));
    expect(ofGroup).toEqual([3, 13, 23, 33, 43, 53].map((number) => `/3/${number}`));
    // Three workers that each kept to the limit would be done within one window.
    expect(arrivalsMs[59] - arrivalsMs[0]).toBeGreaterThan(1500);
  });

  it('leaves the rows pending, and none in doubt, when a server asks for more than --max-wait', async () => {
    let isSpent = true;
    const api = await startApi(() => isSpent && { status: 429, headers: { 'retry-after': 7200 } });
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 40));
    await space.worker(api.origin);
    const { stderr } = await space.exits(3, space.distribute('-X', 'POST', '--idempotent'));
    expect(stderr).toContain('over --max-wait');
    expect(new Set(space.outcomes())).toEqual(new Set(['pending']));
    const refusedCount = api.seen.length;
    expect(refusedCount).toBeLessThan(4);

    isSpent = false;
    await space.exits(3, ['resume', 'jobs.csv']);
    expect(api.seen).toHaveLength(refusedCount);
    await space.exits(0, ['resume', 'jobs.csv', '--retry-now']);
  });

  itInSoak('on Ctrl-C takes back what is queued, and a worker that is stopped finishes what it has sent', async () => {
    const [first, second] = [gate(), gate()];
    let current = first;
    const api = await startApi(async () => void (api.seen.length > 5 && (await current.opened)));
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 100));
    const worker = await space.worker(api.origin, ['-c', '4']);
    const run = space.start(space.distribute('-X', 'POST', '--idempotent'));
    await until(() => api.seen.length === 9);
    run.child.kill('SIGINT');
    await until(async () => (await space.client.keys('*:wait')).length === 0 && run.output.stderr.includes('Stopping'));
    current = second;
    first.open();
    expect((await run.ended).code).toBe(130);
    const counts = JSON.parse(space.read('jobs.ratebatch/report.json')).rows;
    expect(counts).toMatchObject({ ok: 9, pending: 91 });

    const resumed = space.start(['resume', 'jobs.csv']);
    await until(() => api.seen.length > 9);
    worker.child.kill('SIGTERM');
    await until(() => worker.output.stderr.includes('Stopping'));
    second.open();
    expect((await worker.ended).code).toBe(143);
    await space.worker(api.origin);
    expect((await resumed.ended).code).toBe(0);
    expect(api.seen).toHaveLength(100);
  });

  itInSoak(
    'repeats under its key what its only worker died with, and knows that a DELETE may have been done',
    async () => {
      const api = await startApi(({ nth }) => (nth === 1 ? 'manual' : { status: 404 }));
      const space = await fleetWorkspace();
      space.write('jobs.csv', urls(api.origin, 1));
      const worker = await space.worker(api.origin);
      const run = space.start(space.distribute('-X', 'DELETE', '--idempotent'));
      await until(() => api.seen.length === 1);
      worker.child.kill('SIGKILL');
      await until(() => run.output.stderr.includes('Waiting for a worker'));
      await space.worker(api.origin);

      expect((await run.ended).code).toBe(0);
      expect(api.seen[1].headers['idempotency-key']).toBe(api.seen[0].headers['idempotency-key']);
      expect(space.results()[0]).toMatchObject({ outcome: 'ok', attempts: 2 });
    },
  );

  itInSoak.each([
    [['--on-redis-error', 'stop'], 'by --on-redis-error stop'],
    [['--max-outage', '1s'], '(--max-outage)'],
  ])('stops without Redis under %j, and its worker can still be stopped', async (flags, words) => {
    const api = await startApi(() => api.seen.length > 3 && 'manual');
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 50));
    const worker = await space.worker(api.origin);
    const run = space.start(space.distribute('--timeout', '3s', ...flags));
    await until(() => api.seen.length > 3);
    await space.redis.stop();

    expect(await run.ended).toMatchObject({ code: 3, stderr: expect.stringContaining(words) });
    worker.child.kill('SIGINT');
    expect(await worker.ended).toMatchObject({ code: 130, stderr: expect.not.stringMatching(/^\s+at /m) });
  });

  itInSoak('serves two batches at once, and one that it has begun can go on without workers', async () => {
    const held = gate();
    const api = await startApi(
      async ({ headers }) => void (api.seen.length === 1 && headers.authorization && (await held.opened)),
    );
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 30));
    const launch = { env: { TOKEN: 'the-one-token' } };
    const request = ['-X', 'POST', '--idempotent', '-H', 'Authorization: Bearer {{env.TOKEN}}'];
    await space.worker(api.origin, ['--allow-env', 'TOKEN'], launch);
    const slow = space.start(space.distribute(...request, '--max-rows', '20'));
    await until(() => api.seen.length > 0);
    await space.exits(0, space.distribute(...request, '--out', 'other'));
    held.open();
    expect((await slow.ended).code).toBe(0);

    await space.exits(0, ['run', 'jobs.csv', ...request], launch);
    expect(api.seen).toHaveLength(60);
  });

  it('refuses a Redis that would drop jobs', async () => {
    const space = await fleetWorkspace(['--maxmemory', '50mb', '--maxmemory-policy', 'allkeys-lru']);
    space.write('jobs.csv', urls('http://127.0.0.1:1', 1));
    expect((await space.exits(2, space.distribute())).stderr).toContain('noeviction');
  });
});

it.each([
  ['url,method\nORIGIN/a,POST', [], /--idempotent.*--shard/],
  ['url\nORIGIN/a', ['-H', 'Authorization: Bearer hunter22'], /typed into a flag.*--allow-env/],
  ['url\nORIGIN/a', ['-u', 'me:hunter22'], /typed into a flag/],
  ['id\n1', ['--url', 'ORIGIN/{{id}}?api_key=hunter22'], /typed into a flag/],
  ['id\n1', ['--url', 'ORIGIN/', '--json', '{"password":"hunter22"}', '--idempotent'], /typed into a flag/],
  ['url,header.X-Api-Key\nORIGIN/a,hunter22', [], /row 1 .*x-api-key/],
  ['url\nhttp://me:hunter22@127.0.0.1:1/a', [], /row 1 .*authorization/],
  ['token\nhunter22', ['--url', 'ORIGIN/', '-H', 'Authorization: Bearer {{token}}'], /credentials of {{token}}/],
  ['id\n1', ['--url', '{{env.BASE}}/{{id}}'], /--url needs its host written out/],
  ['id\n1', ['--url', 'ORIGIN/{{env.PATH|raw}}'], /--url cannot give one a filter/],
  ['url\nORIGIN/a', [], /Cannot use Redis at 127\.0\.0\.1:\d+: ECONNREFUSED/],
])('--distribute refuses %j with %j', async (rows, flags, message) => {
  const space = workspace();
  const aimed = (text: string) => text.replace('ORIGIN', 'http://127.0.0.1:1');
  space.write('jobs.csv', aimed(rows));
  const redis = `redis://127.0.0.1:${await freePort()}`;
  const { stderr } = await space.exits(2, ['run', 'jobs.csv', '--distribute', '--redis', redis, ...flags.map(aimed)]);
  expect(stderr).toMatch(message);
  expect(stderr).not.toContain('hunter22');
  expect(existsSync(space.path('jobs.ratebatch'))).toBe(false);
});

it.each([
  [[], /--allow-origin/],
  [['--allow-origin', 'api.example'], /like https:\/\/api\.example/],
  [['--allow-origin', 'https://api.example/v1'], /no path/],
  [['--allow-origin', 'https://api.example', '--allow-env', 'NOT_SET_HERE'], /NOT_SET_HERE is not set/],
  [['--allow-origin', 'https://api.example', '--allow-env', 'KEY=hunter22'], /without its value/],
  [['--allow-origin', 'https://api.example'], /Cannot use Redis/],
])('worker refuses %j', async (flags, message) => {
  const redis = `redis://:hunter22@127.0.0.1:${await freePort()}`;
  const { stderr } = await workspace().exits(2, ['worker', '--redis', redis, ...flags]);
  expect(stderr).toMatch(message);
  expect(stderr).not.toContain('hunter22');
});
