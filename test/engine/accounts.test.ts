import { describe, expect, test } from 'vitest';
import { BearerTokens } from '../../src/scripts/bearer.js';
import { numberedRows, reusableDisk, simulate } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';

const numberOf = ({ path }) => Number(path.split('/').pop());
const posts = (count: number) => numberedRows(count, (number) => ({ body: `{"n":${number}}` }));
const JSON_TYPE = { 'content-type': 'application/json' };
const FORBIDDEN = { status: 403, body: { message: 'Account suspended' } };
const BARE_ERROR = { headers: JSON_TYPE, body: { ok: false, error: 'token_revoked' } };
const LOGIN_PAGE = { headers: { 'content-type': 'text/html' }, body: '<html><form><input type="password"></form>' };

/** A server that takes 20 ms, and gives `reply` to the requests that `isRefused` picks out. */
function refusing(isRefused, reply) {
  const server = async (request, clock) => {
    await clock.sleep(20);
    if (isRefused(request, server.served.length)) {
      server.refused += 1;
      return reply;
    }
    server.served.push(numberOf(request));
    return { headers: JSON_TYPE, body: { id: numberOf(request) } };
  };
  return Object.assign(server, { served: [] as number[], refused: 0 });
}

/** Tokens t0, t1 and so on, as `--auth-command` would print them. */
function minting() {
  const clock = new VirtualClock();
  const count = { minted: 0 };
  const tokens = new BearerTokens('t0', () => clock.sleep(100).then(() => `t${++count.minted}`), clock);
  return { clock, count, wrappers: { bearer: (fetch) => tokens.wrap(fetch) } };
}

describe.each(['1', '16', '64'])('at concurrency %s', (concurrency) => {
  const flags = { concurrency };

  describe.each([
    ['a 403', FORBIDDEN],
    ['a bare error', BARE_ERROR],
  ])('%s', (_, reply) => {
    test.each([
      ['reads', numberedRows],
      ['writes', posts],
    ])('to all %s after the first 100 spends few, and a resume does each once', async (_, rowsOf) => {
      let isMended = false;
      const server = refusing((_, servedCount) => servedCount >= 100 && !isMended, reply);
      const run = { rows: rowsOf(1000), server, flags, disk: reusableDisk() };
      const { counts, stops } = await simulate(run);
      expect([counts.ok, counts.pending, stops[0].reason]).toEqual([100, 900, 'forbidden']);
      expect(server.refused).toBeLessThan(Number(concurrency) + 20);
      isMended = true;
      expect((await simulate(run)).counts.ok).toBe(1000);
      expect([server.served.length, new Set(server.served).size]).toEqual([1000, 1000]);
    });

    test('to the last rows alone fails them, since an earlier read still works', async () => {
      const server = refusing((request) => numberOf(request) > 100, reply);
      const { counts, stops } = await simulate({ rows: numberedRows(400), server, flags });
      expect([counts.ok, counts.failed, stops]).toEqual([100, 300, []]);
    });

    test('to writes that stand together fails only those, on a resume too', async () => {
      const server = refusing((request) => numberOf(request) > 100 && numberOf(request) <= 160, reply);
      const run = { rows: posts(400), server, flags, disk: reusableDisk() };
      for (const { counts, stops } of [await simulate(run), await simulate(run)]) {
        expect([counts.ok, counts.failed, stops]).toEqual([340, 60, []]);
      }
    });

    test('that a new token ends costs one more run of --auth-command, and no row', async () => {
      const { count, ...auth } = minting();
      const isStale = ({ headers }, servedCount) => servedCount >= 100 && headers.authorization === 'Bearer t0';
      const server = refusing(isStale, reply);
      const { counts, stops } = await simulate({ rows: posts(400), server, flags, ...auth });
      expect([counts.ok, server.served.length, count.minted, stops]).toEqual([400, 400, 1, []]);
    });

    test('that a new token does not end stops the host after one more run of --auth-command', async () => {
      const { count, ...auth } = minting();
      const server = refusing((_, servedCount) => servedCount >= 100, reply);
      const { counts, stops } = await simulate({ rows: posts(400), server, flags, ...auth });
      expect([counts.ok, counts.pending, count.minted, stops[0].reason]).toEqual([100, 300, 1, 'forbidden']);
    });
  });

  test('login pages stop the host, and the writes that met one stay unknown', async () => {
    const server = refusing((_, servedCount) => servedCount >= 100, LOGIN_PAGE);
    const { counts, stops } = await simulate({ rows: posts(1000), server, flags });
    expect([counts.ok, counts.unknown, counts.failed, stops.length]).toEqual([100, server.refused, 0, 1]);
    expect(server.refused).toBeLessThan(Number(concurrency) + 20);
  });

  test('a 403 to every row from the start is the answer that they get', async () => {
    const { counts, stops } = await simulate({ rows: posts(200), server: refusing(() => true, FORBIDDEN), flags });
    expect([counts.failed, stops]).toEqual([200, []]);
  });

  test('one restart of the server loses the writes in flight, and does not stop the host', async () => {
    const server = async (_, clock) => {
      const arrivedMs = clock.nowMs();
      if (arrivedMs >= 1010 && arrivedMs < 4000) return 'unsent' as const;
      const isCaught = arrivedMs < 1010 && arrivedMs + 100 >= 1010;
      await clock.sleep(isCaught ? 1010 - arrivedMs : 100);
      return isCaught ? ('lost' as const) : {};
    };
    const { counts, stops } = await simulate({ rows: posts(1000), server, flags });
    expect([counts.ok + counts.unknown, stops]).toEqual([1000, []]);
    expect(counts.unknown).toBeLessThanOrEqual(Number(concurrency));
  });
});
