import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, until, workspace } from '../support/cli.js';

/** The path of a `gitea` binary, such as conda-forge's. Without it the test is skipped. */
const GITEA = process.env.RATEBATCH_GITEA;
const TICKETS = 300;
const KILLS = 10;
/** Gitea refuses to run as root. */
const NOBODY = 65534;

async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as { port: number };
  listener.close();
  return port;
}

/** A Gitea on SQLite and loopback with the empty repository acme/tickets, for the length of the test. */
async function startGitea() {
  const home = mkdtempSync(join(tmpdir(), 'ratebatch-gitea-'));
  const port = await freePort();
  const config = join(home, 'app.ini');
  writeFileSync(
    config,
    `[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = ${port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n` +
      '[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n' +
      '[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n',
  );
  const isRoot = process.getuid?.() === 0;
  if (isRoot) for (const path of [home, config]) chownSync(path, NOBODY, NOBODY);
  const options = {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home, USER: isRoot ? 'nobody' : process.env.USER, GITEA_WORK_DIR: home },
    ...(isRoot && { uid: NOBODY, gid: NOBODY }),
  };
  const gitea = (...args: string[]) =>
    execFileSync(GITEA, ['--config', config, ...args], { ...options, encoding: 'utf8' });
  gitea('migrate');
  gitea(
    'admin',
    'user',
    'create',
    '--username',
    'acme',
    '--email',
    'acme@example.com',
    '--random-password',
    '--must-change-password=false',
  );
  const token = gitea(
    'admin',
    'user',
    'generate-access-token',
    '--username',
    'acme',
    '--scopes',
    'all',
    '--raw',
  ).trim();
  const server = spawn(GITEA, ['--config', config, 'web'], { ...options, stdio: 'ignore' });
  const ended = once(server, 'exit');
  onTestFinished(async () => {
    server.kill('SIGKILL');
    await ended;
    rmSync(home, { recursive: true, force: true });
  });

  const origin = `http://127.0.0.1:${port}`;
  const headers = { authorization: `token ${token}`, 'content-type': 'application/json' };
  const api = (path: string, body?: object) =>
    fetch(`${origin}/api/v1${path}`, { method: body ? 'POST' : 'GET', headers, body: body && JSON.stringify(body) });
  await until(() => sleep(100).then(() => api('/version').catch(() => false)));
  expect((await api('/user/repos', { name: 'tickets' })).status).toBe(201);
  const all = async (path: string, page = 1) => {
    const some = await (await api(`/repos/acme/tickets${path}&limit=50&page=${page}`)).json();
    return some.length === 0 ? [] : [...some, ...(await all(path, page + 1))];
  };
  const commentCount = async () =>
    Number((await api('/repos/acme/tickets/issues/comments?limit=1')).headers.get('x-total-count'));
  return { origin, token, all, commentCount };
}

test.skipIf(!GITEA)(
  'through ten kills, each ticket and comment reaches a real Gitea exactly once, and none is left unknown',
  { timeout: 900_000 },
  async () => {
    const gitea = await startGitea();
    const w = workspace();
    const keys = Array.from({ length: TICKETS }, (_, at) => `${4001 + at}`);
    const lines = keys.map((key) => `${key},"Can't ""save"" ${key}",See the log,Why ${key}?,Because ${key}\n`);
    w.write('tickets.csv', `Number,Title,Description,Question,Answer\n${lines.join('')}`);
    const job = readFileSync(join(ROOT, 'fixtures/steps/migration.job.yaml'), 'utf8');
    w.write('job.yaml', job.replace('https://gitea.example', gitea.origin));
    const launch = { env: { API_TOKEN: gitea.token }, launched: true };

    for (let kill = 1; kill <= KILLS; kill++) {
      const { child, ended, output } = w.start(['run', 'job.yaml'], launch);
      const wanted = (await gitea.commentCount()) + TICKETS / KILLS;
      await until(async () => child.exitCode !== null || (await sleep(50).then(gitea.commentCount)) >= wanted);
      expect(child.exitCode, output.stderr).toBe(null);
      child.kill('SIGKILL');
      await ended;
    }
    await w.exits(0, ['run', 'job.yaml'], launch);

    const results = w.results('tickets.ratebatch');
    const issues = await gitea.all('/issues?state=all');
    const comments = await gitea.all('/issues/comments?');
    const textsOf = ({ title, number }) => [
      title,
      ...comments.filter(({ issue_url }) => issue_url.endsWith(`/${number}`)).map(({ body }) => body),
    ];
    expect(issues.map(textsOf).sort()).toEqual(
      keys.map((key) => [`${key}: Can't "save" ${key}`, `Question: Why ${key}?`, `Answer: Because ${key}`]),
    );
    const numberOf = (key: string) => issues.find(({ title }) => title.startsWith(key)).number;
    expect(results.map(({ picks }) => picks['issue.number'])).toEqual(keys.map(numberOf));
    expect(results.filter(({ settled }) => settled?.by === 'verify').length).toBeGreaterThanOrEqual(KILLS);
  },
);
