import { expect, it } from 'vitest';
import { BearerTokens } from '../../src/scripts/bearer.js';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';
import { numberedRows, simulate } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';

/** Prints minted-token-1, then minted-token-2, and so on. */
const MINT = 'echo >> mints; echo "minted-token-$(($(wc -l < mints)))"';
const serialOf = ({ headers }: Seen) => Number(headers.authorization?.replace('Bearer minted-token-', ''));

async function guarded(rowCount: number, answer: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `url\n${Array.from({ length: rowCount }, (_, at) => `${api.origin}/${at + 1}\n`).join('')}`);
  return { api, w, args: ['run', 'jobs.csv', '--auth-command', MINT], mints: () => w.read('mints').length };
}

it.each(['1', '16', '64'])('renews the token once for each wave of 401s, at concurrency %s', async (concurrency) => {
  const done: string[] = [];
  const { w, args, mints } = await guarded(300, (seen) => {
    if (serialOf(seen) <= Math.floor(done.length / 100)) return { status: 401 };
    done.push(seen.url);
    return { body: { echo: seen.headers.authorization } };
  });
  await w.exits(0, [...args, '-X', 'POST', '-c', concurrency]);
  expect([mints(), done.length, new Set(done).size]).toEqual([3, 300, 300]);
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('minted-token');
});

it('stops with the rows pending when a new token is no better, and asks for the command on resume', async () => {
  let isRevoked = true;
  const { api, w, args, mints } = await guarded(200, () => isRevoked && { status: 401 });
  await w.exits(3, args);
  expect([mints(), new Set(w.outcomes())]).toEqual([2, new Set(['pending'])]);
  expect(api.seen.length).toBeLessThan(60);
  isRevoked = false;
  expect((await w.exits(2, ['resume', 'jobs.csv'])).stderr).toContain('pass --auth-command again');
  await w.exits(0, ['resume', 'jobs.csv', '--auth-command', MINT]);
});

it('fails a row that is refused under every token, after one renewal', async () => {
  const { w, args, mints } = await guarded(40, ({ url }) => url === '/5' && { status: 401 });
  await w.exits(1, args);
  expect([mints(), w.outcomes().filter((outcome) => outcome !== 'ok')]).toEqual([2, ['failed']]);
});

it('says so when a renewal fails', async () => {
  const { w } = await guarded(30, ({ url }) => url !== '/1' && { status: 401 });
  const { stderr } = await w.exits(3, ['run', 'jobs.csv', '--auth-command', 'mkdir once && echo minted-token']);
  expect(stderr).toContain('--auth-command failed with exit code 1');
});

it('renews a token that ran out unused, while its row waited for the quota', async () => {
  const clock = new VirtualClock();
  const mint = async () => `until-${clock.wallMs() + 600_000}`;
  const tokens = new BearerTokens('until-0', mint, clock);
  let waits = 1;
  const { outcomes } = await simulate({
    clock,
    rows: numberedRows(1),
    wrappers: { bearer: (fetch) => tokens.wrap(fetch) },
    server({ headers }) {
      if (Number(headers.authorization.split('-')[1]) < clock.wallMs()) return { status: 401 };
      return waits-- > 0 ? { status: 429, headers: { 'retry-after': 3600 } } : {};
    },
  });
  expect(outcomes).toEqual(['ok']);
});

it.each([
  ['echo the-secret; echo the-secret >&2; exit 7', 'failed with exit code 7'],
  ['true', 'printed nothing'],
  ['echo Logged in; echo the-secret', 'must print the token and nothing else'],
])('refuses the command `%s`, without repeating it or its output', async (command, words) => {
  const { api, w } = await guarded(1, () => ({}));
  const { stderr } = await w.exits(2, ['run', 'jobs.csv', '--auth-command', command]);
  expect(stderr).toContain(words);
  expect(stderr).not.toContain('the-secret');
  expect(api.seen).toEqual([]);
});

it('does not run the command in a dry run', async () => {
  const { w, args, mints } = await guarded(1, () => ({}));
  await w.exits(0, [...args, '--dry-run']);
  expect(mints).toThrow('ENOENT');
});

it.each([
  ['me:pä:ss-secret', 'me:pä:ss-secret'],
  ['{{env.KEY}}:', 'key-secret:'],
  ['{{env.KEY}}', 'key-secret:'],
])('sends --user %s as basic authentication, and keeps it out of the folder', async (user, login) => {
  const { api, w } = await guarded(1, ({ headers }) => ({ body: { echo: headers.authorization, login } }));
  await w.exits(0, ['run', 'jobs.csv', '--user', user], { env: { KEY: 'key-secret' } });
  const encoded = Buffer.from(login).toString('base64');
  expect(api.seen[0].headers.authorization).toBe(`Basic ${encoded}`);
  expect(w.everythingIn('jobs.ratebatch')).not.toMatch(new RegExp(`-secret|${encoded}`));
});
