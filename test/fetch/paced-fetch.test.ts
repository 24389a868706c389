import OpenAI from 'openai';
import { expect, onTestFinished, test } from 'vitest';
import { RatebatchError } from '../../src/errors.js';
import { pacedFetch, pacedFetchOn } from '../../src/fetch/paced-fetch.js';
import { startSandbox } from '../../src/sandbox/server.js';
import { startApi } from '../support/api.js';
import { seeded } from '../support/random.js';
import { freePort } from '../support/redis.js';
import { VirtualClock } from '../support/virtual-clock.js';

const URL = 'https://api.test/items';
const QUICK = { backoffBase: 1 };

/** A paced fetch on a virtual clock, over a function that gives each reply's status and headers. */
function onVirtualClock(answer, options = {}) {
  const clock = new VirtualClock();
  const seen = [];
  const inner = async (url, init) => {
    seen.push({ url, init, atMs: clock.nowMs() });
    const reply = answer(seen.length, clock.nowMs(), url);
    await clock.sleep(10);
    if (reply instanceof Error) throw reply;
    return new Response(null, reply);
  };
  return { clock, seen, fetch: pacedFetchOn({ ...options, fetch: inner }, clock, seeded(1)) };
}

test('calls made at once share a quota, and none is refused', async () => {
  const used = new Map();
  const { clock, seen, fetch } = onVirtualClock((_, nowMs) => {
    const window = Math.floor(nowMs / 2000);
    used.set(window, (used.get(window) ?? 0) + 1);
    const reset = Math.ceil(((window + 1) * 2000 - nowMs) / 1000);
    const headers = {
      'ratelimit-limit': 40,
      'ratelimit-remaining': Math.max(0, 40 - used.get(window)),
      'ratelimit-reset': reset,
    };
    return { status: used.get(window) > 40 ? 429 : 200, headers };
  });
  const replies = await clock.run(Promise.all(Array.from({ length: 200 }, (_, at) => fetch(`${URL}/${at}`))));
  expect([replies.every(({ ok }) => ok), seen.length]).toEqual([true, 200]);
  expect(clock.nowMs()).toBeLessThan(8010 / 0.95);
});

test('calls that just fit in what is left are not spread over the window', async () => {
  const { clock, seen, fetch } = onVirtualClock((nth, nowMs) => ({
    headers: {
      'ratelimit-limit': 16,
      'ratelimit-remaining': 16 - nth,
      'ratelimit-reset': 60 - Math.floor(nowMs / 1000),
    },
  }));
  await clock.run(Promise.all(Array.from({ length: 16 }, () => fetch(URL))));
  expect(seen.map(({ atMs }) => atMs)).toEqual([0, ...Array(15).fill(10)]);
});

test.each([
  ['POST', {}, { status: 429 }, 2],
  ['POST', {}, { status: 503, headers: { 'retry-after': 1 } }, 2],
  ['POST', {}, { status: 408 }, 1],
  ['POST', {}, { status: 502 }, 1],
  ['POST', { retryOn: 502 }, { status: 502 }, 2],
  ['POST', { idempotent: true }, { status: 502 }, 2],
  ['POST', { effect: 'read' }, { status: 502 }, 2],
  ['DELETE', { effect: 'read' }, { status: 502 }, 1],
  ['PUT', {}, { status: 502 }, 2],
  ['GET', {}, { status: 500 }, 2],
  ['GET', {}, { status: 404 }, 1],
  ['GET', { maxWait: '1m' }, { status: 429, headers: { 'retry-after': 600 } }, 1],
])('a %s under %j that gets %j goes %i times', async (method, options, first, times) => {
  const { clock, seen, fetch } = onVirtualClock((nth) => (nth === 1 ? first : {}), options);
  const { status } = await clock.run(fetch(URL, { method }));
  expect([seen.length, status]).toEqual([times, times === 1 ? first.status : 200]);
});

test('adds a key only when idempotent, and then the same one each time', async () => {
  const keysUnder = async (options) => {
    const { clock, seen, fetch } = onVirtualClock((nth) => ({ status: nth === 1 ? 429 : 200 }), options);
    await clock.run(fetch(URL, { method: 'POST', body: 'x' }));
    return seen.map(({ init }) => new Headers(init.headers).get('idempotency-key'));
  };
  expect(await keysUnder({})).toEqual([null, null]);
  const [first, second] = await keysUnder({ idempotent: true });
  expect([first.length, second]).toEqual([36, first]);
});

test("a waiting call rejects at once with its signal's reason, and leaves no timer", async () => {
  const { clock, seen, fetch } = onVirtualClock(() => ({}), { limit: '1/h' });
  await clock.run(fetch(URL));
  const stop = new AbortController();
  clock.after(500, () => stop.abort('enough'));
  await expect(clock.run(fetch(URL, { signal: stop.signal }))).rejects.toBe('enough');
  expect([seen.length, clock.nowMs()]).toEqual([1, 510]);
  await expect(clock.run(new Promise(() => {}))).rejects.toThrow('stuck at 510');
});

test('a call that is always throttled ends, and holds up no others', async () => {
  const { clock, seen, fetch } = onVirtualClock((_nth, _nowMs, url) => ({ status: url.endsWith('/7') ? 429 : 200 }), {
    maxAttempts: 4,
  });
  const replies = await clock.run(Promise.all(Array.from({ length: 100 }, (_, at) => fetch(`${URL}/${at}`))));
  expect([replies.filter(({ ok }) => ok).length, replies[7].status, seen.length]).toEqual([99, 429, 103]);
});

test('a bad option is named', () => {
  expect(() => pacedFetch({ concurrency: -1 })).toThrow(
    expect.objectContaining({ constructor: RatebatchError, option: 'concurrency' }),
  );
});

test('the body of a Request goes again, but a stream does not, and the last reply is unread', async () => {
  const api = await startApi(({ nth }) => ({ status: nth === 1 ? 429 : 200, body: { nth } }));
  const fetch = pacedFetch(QUICK);
  const streamed = () => ({ method: 'POST', body: new Blob(['flow']).stream(), duplex: 'half' });
  const replies = [
    await fetch(new Request(`${api.origin}/a`, { method: 'POST', body: 'text' })),
    await fetch(`${api.origin}/b`, streamed()),
    await fetch(new Request(`${api.origin}/c`, streamed())),
  ];
  expect(await Promise.all(replies.map((reply) => reply.json()))).toEqual([{ nth: 2 }, { nth: 1 }, { nth: 1 }]);
  expect(api.seen.map(({ body }) => body)).toEqual(['text', 'text', 'flow', 'flow']);
});

test('a limit that only the body names is retried', async () => {
  const api = await startApi(({ nth }) => nth === 1 && { status: 400, body: { __type: 'ThrottlingException' } });
  expect((await pacedFetch(QUICK)(api.origin, { method: 'POST' })).status).toBe(200);
});

test('a write that was lost, or whose redirect fails, is not repeated', async () => {
  const nowhere = `http://127.0.0.1:${await freePort()}/`;
  const replies = {
    '/lost': 'drop',
    '/busy': { status: 429 },
    '/a': { status: 303, headers: { location: '/busy' } },
    '/b': { status: 303, headers: { location: nowhere } },
  };
  const api = await startApi(({ url }) => replies[url]);
  const post = (path) => pacedFetch(QUICK)(api.origin + path, { method: 'POST' });
  await expect(post('/lost')).rejects.toThrow('fetch failed');
  expect((await post('/a')).status).toBe(429);
  await expect(post('/b')).rejects.toThrow('fetch failed');
  expect(api.urls()).toEqual(['/a', '/b', '/busy', '/lost']);
});

test('a write that could not connect is tried again', async () => {
  let tries = 0;
  const counting = (...call) => ++tries && fetch(...call);
  const call = pacedFetch({ ...QUICK, maxAttempts: 3, fetch: counting })(`http://127.0.0.1:${await freePort()}/`, {
    method: 'POST',
  });
  await expect(call).rejects.toThrow('fetch failed');
  expect(tries).toBe(3);
});

test('other schemes pass through', async () => {
  expect(await (await pacedFetch()('data:,hi')).text()).toBe('hi');
});

test('the openai package gets whole and streamed completions from the rehearsal API', async () => {
  const api = await startSandbox({ dialect: 'openai', algorithm: 'bucket', limits: [{ count: 10, windowMs: 200 }] });
  onTestFinished(api.close);
  const client = new OpenAI({ baseURL: `${api.url}/v1`, apiKey: 'rehearsal-key', fetch: pacedFetch(), maxRetries: 0 });
  const ask = (content, stream) =>
    client.chat.completions.create({ model: 'demo', messages: [{ role: 'user', content }], stream });
  expect((await ask('hello', false)).choices[0].message.content).toBe('You said: hello');
  const questions = Array.from({ length: 30 }, (_, at) => `question number ${at}`);
  const answers = questions.map(async (question) => {
    let text = '';
    for await (const chunk of await ask(question, true)) text += chunk.choices[0].delta.content ?? '';
    return text;
  });
  expect(await Promise.all(answers)).toEqual(questions.map((question) => `You said: ${question}`));
});
