import { describe, expect, it } from 'vitest';
import { seeded } from '../support/random.js';
import { eventually, rates, rehearse } from './harness.js';

const post = (key, body = '{}', more = {}) => ({ method: 'POST', body, headers: { 'idempotency-key': key, ...more } });

describe('answers', () => {
  it('answers any path with an id, the method and the path, but not the query', async () => {
    const api = await rehearse({});
    expect((await api.send('/a/b?token=x')).body).toEqual({ id: 1, method: 'GET', path: '/a/b' });
    expect((await api.send('//c', { method: 'DELETE' })).body).toEqual({ id: 2, method: 'DELETE', path: '//c' });
  });

  it("sends the application's own answer, with the quota headers", async () => {
    const respond = (request) => (request.method === 'PUT' ? { status: 422, body: request } : undefined);
    const api = await rehearse({ limits: rates('5/s'), respond });
    expect(await api.send('/a?b', { method: 'PUT', body: 'é' })).toMatchObject({
      status: 422,
      headers: { 'ratelimit-remaining': '4' },
      body: { method: 'PUT', path: '/a?b', body: 'é' },
    });
    expect((await api.send()).status).toBe(200);
  });

  it('counts the reset from when the reply leaves', async () => {
    const api = await rehearse({ limits: rates('5/min'), latencyMs: 10_000 });
    const reply = api.send();
    await eventually(() => expect(api.stats().accepted).toBe(1));
    await api.advance(10_001);
    expect((await reply).headers['ratelimit-reset']).toBe('50');
  });

  it('closes without waiting for a slow request', async () => {
    const api = await rehearse({ latencyMs: 1e9 });
    const reply = api.send().catch(() => 'cut off');
    await eventually(() => expect(api.stats().accepted).toBe(1));
    await api.close();
    expect(await reply).toBe('cut off');
  });
});

describe('idempotency keys', () => {
  it('replays a repeat, quoted or bare, within one caller', async () => {
    const api = await rehearse({});
    const first = await api.send('/pay', post('k'));
    expect(first.headers['idempotent-replayed']).toBeUndefined();
    expect(await api.send('/pay', post('"k"'))).toMatchObject({
      body: first.body,
      headers: { 'idempotent-replayed': 'true' },
    });
    expect((await api.send('/pay', post('k', '{}', { 'x-api-key': 'other' }))).body.id).toBe(2);
    expect(api.stats()).toMatchObject({ accepted: 3, duplicates: 1 });
  });

  it('answers 422 for another path or body, even one that differs only past what is kept', async () => {
    const lengths = [];
    const api = await rehearse({ respond: ({ body }) => void lengths.push(body.length) });
    const long = 'x'.repeat(3e6);
    expect((await api.send('/pay', post('k', `${long}1`))).status).toBe(200);
    expect((await api.send('/pay', post('k', `${long}2`))).status).toBe(422);
    expect((await api.send('/other', post('k', `${long}1`))).status).toBe(422);
    expect(lengths).toEqual([1e6]);
  });

  it('answers 409 while the first is in progress', async () => {
    const api = await rehearse({ latencyMs: 1000 });
    const replies = Promise.all([api.send('/pay', post('k')), api.send('/pay', post('k'))]);
    await eventually(() => expect(api.stats().accepted).toBe(2));
    await api.advance(1001);
    expect((await replies).map(({ status }) => status).sort()).toEqual([200, 409]);
  });

  it('leaves the key unused after a 429 or a 5xx', async () => {
    const answers = [{ status: 503, body: {} }];
    const api = await rehearse({ limits: rates('1/s'), respond: () => answers.pop() });
    expect(await api.statuses(2, '/pay', post('k'))).toEqual([503, 429]);
    await api.advance(1000);
    expect((await api.send('/pay', post('k'))).body.id).toBe(1);
    expect(api.stats().duplicates).toBe(0);
  });
});

describe('faults', () => {
  it('fails about the stated share, without carrying those out', async () => {
    let carriedOut = 0;
    const api = await rehearse({ failRate: 0.25, random: seeded(1), respond: () => void carriedOut++ });
    const failed = (await api.statuses(200)).filter((status) => status === 500).length;
    expect(Math.abs(failed - 50)).toBeLessThan(15);
    expect(carriedOut).toBe(200 - failed);
  });

  it('drops the connection after the effect, so that a repeat under the key is a replay', async () => {
    const draws = [0.9, 0.1];
    const api = await rehearse({ dropRate: 0.5, random: () => draws.pop() });
    await expect(api.send('/pay', post('k'))).rejects.toThrow('fetch failed');
    expect(await api.send('/pay', post('k'))).toMatchObject({
      body: { id: 1 },
      headers: { 'idempotent-replayed': 'true' },
    });
  });
});
