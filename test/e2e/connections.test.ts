import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const PROXY_LOGIN = `Basic ${btoa('me:proxy@secret')}`;
const RUN = ['run', 'jobs.csv', '--max-attempts', '1', '--backoff-base', '1ms'];
const lacksOpenssl = spawnSync('openssl', ['version']).error && process.env.RATEBATCH_REQUIRE_TOOLS !== '1';

/** Answers plain requests itself, and tunnels to loopback ports. With `login`, it wants that first. */
async function startProxy(login?: string) {
  const tunnels: string[] = [];
  const server = createServer().on('connect', ({ url = '', headers }, socket) => {
    socket.on('error', () => socket.destroy());
    if (headers['proxy-authorization'] !== login) return void socket.end('HTTP/1.1 407 Who are you\r\n\r\n');
    tunnels.push(url);
    const far = connect(Number(url.split(':')[1]), '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    far.on('error', () => socket.destroy());
    socket.pipe(far).pipe(socket);
  });
  const proxy = await startApi(({ headers }) => headers['proxy-authorization'] !== login && { status: 407 }, server);
  return { ...proxy, tunnels };
}

function workspaceFor(...urls: string[]) {
  const w = workspace();
  w.write('jobs.csv', `url\n${urls.join('\n')}\n`);
  return w;
}

describe('a proxy', () => {
  it.each(['HTTP_PROXY', 'http_proxy'])('is used by %s, with its login, which reaches no file', async (name) => {
    const [api, proxy] = [await startApi(), await startProxy(PROXY_LOGIN)];
    const w = workspaceFor(`${api.origin}/a?b=1`);
    await w.exits(0, RUN, { env: { [name]: `me:proxy%40secret@127.0.0.1:${proxy.port}` } });
    expect([proxy.urls(), api.seen]).toEqual([[`${api.origin}/a?b=1`], []]);
    expect(proxy.seen[0].headers.host).toBe(`127.0.0.1:${api.port}`);
    expect(w.everythingIn('jobs.ratebatch')).not.toContain('secret');
  });

  it('is passed by for the hosts in NO_PROXY', async () => {
    const [near, far, proxy] = [await startApi(), await startApi(), await startProxy()];
    const env = { HTTP_PROXY: proxy.origin, NO_PROXY: `internal.example, 127.0.0.1:${near.port}` };
    await workspaceFor(near.origin, far.origin).exits(0, RUN, { env });
    expect([near.urls(), proxy.urls()]).toEqual([['/'], [`${far.origin}/`]]);
  });

  it('that wants a login fails a change, and leaves no doubt', async () => {
    const [api, proxy] = [await startApi(), await startProxy(PROXY_LOGIN)];
    const w = workspaceFor(api.origin);
    const { stderr } = await w.exits(1, [...RUN, '-X', 'POST'], { env: { HTTP_PROXY: proxy.origin } });
    expect(stderr).toContain('407');
    expect(w.outcomes()).toEqual(['failed']);
  });

  it.each(['socks5://127.0.0.1:1', 'http://me:100%secret@127.0.0.1:1'])('is refused as %s', async (url) => {
    const api = await startApi();
    const { stderr } = await workspaceFor(api.origin).exits(2, RUN, { env: { HTTP_PROXY: url } });
    expect(stderr).toMatch(/^ratebatch: HTTP_PROXY /);
    expect(stderr).not.toContain('secret');
  });
});

describe.skipIf(lacksOpenssl)('TLS', () => {
  let folder: string;
  const pem = (name: string) => join(folder, `${name}.pem`);
  const trust = () => ['--cacert', pem('ca')];
  const identify = () => [...trust(), '--cert', pem('client'), '--key', pem('client-key')];

  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'ratebatch-tls-'));
    const issue = (name: string, ...more: string[]) => {
      const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`.split(' ');
      execFileSync('openssl', [...args, '-out', pem(name), '-keyout', pem(`${name}-key`), ...more], { stdio: 'pipe' });
    };
    const signed = ['-CA', pem('ca'), '-CAkey', pem('ca-key')];
    issue('ca');
    issue('server', ...signed, '-addext', 'subjectAltName=IP:127.0.0.1');
    issue('stranger', ...signed, '-addext', 'subjectAltName=DNS:localhost');
    issue('client', ...signed);
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  /** It answers with the name on the client's certificate. */
  async function startTlsApi({ name = 'server', requestCert = false } = {}) {
    const [ca, cert, key] = ['ca', name, `${name}-key`].map((file) => readFileSync(pem(file)));
    const api = await startApi(
      (_, { socket }) => ({ body: { client: (socket as TLSSocket).getPeerCertificate().subject?.CN } }),
      createTlsServer({ ca, cert, key, requestCert }),
    );
    return { api, w: workspaceFor(`https://127.0.0.1:${api.port}/`) };
  }

  it('trusts a private CA only with --cacert, and says so', async () => {
    const { api, w } = await startTlsApi();
    expect((await w.exits(1, [...RUN, '-X', 'POST'])).stderr).toContain('For a private CA, pass --cacert');
    expect([w.outcomes(), api.seen]).toEqual([['failed'], []]);
    await w.exits(0, ['resume', 'jobs.csv', ...trust()]);
  });

  it.each([false, true])("refuses the CA's certificate for another name (by a proxy: %s)", async (proxied) => {
    const { api, w } = await startTlsApi({ name: 'stranger' });
    const { stderr } = await w.exits(1, [...RUN, ...trust()], {
      env: proxied ? { HTTPS_PROXY: (await startProxy()).origin } : {},
    });
    expect(stderr).toMatch(/certificate/i);
    expect(api.seen).toEqual([]);
  });

  it('presents a client certificate, with its key apart or in the same file', async () => {
    const { w } = await startTlsApi({ requestCert: true });
    await w.exits(1, [...RUN, ...trust()]);
    await w.exits(0, [...RUN, ...identify()]);
    expect(w.results()[0].body).toEqual({ client: 'client' });
    w.write('both.pem', Buffer.concat([readFileSync(pem('client')), readFileSync(pem('client-key'))]));
    await w.exits(0, [...RUN, '--fresh', ...trust(), '--cert', 'both.pem']);
  });

  it('goes through HTTPS_PROXY, with the CA and the client certificate', async () => {
    const { api, w } = await startTlsApi({ requestCert: true });
    const proxy = await startProxy(PROXY_LOGIN);
    await w.exits(0, [...RUN, ...identify()], {
      env: { HTTPS_PROXY: `http://me:proxy%40secret@127.0.0.1:${proxy.port}` },
    });
    expect(proxy.tunnels).toEqual([`127.0.0.1:${api.port}`]);
    expect(w.results()[0].body).toEqual({ client: 'client' });
    expect(api.seen[0].headers['proxy-authorization']).toBeUndefined();
  });

  it('fails a change when the proxy refuses the tunnel, and leaves no doubt', async () => {
    const { w } = await startTlsApi();
    const env = { HTTPS_PROXY: (await startProxy(PROXY_LOGIN)).origin };
    expect((await w.exits(1, [...RUN, ...trust(), '-X', 'POST'], { env })).stderr).toContain('407');
    expect(w.outcomes()).toEqual(['failed']);
  });

  it('does not go through HTTP_PROXY, as in curl', async () => {
    const { w } = await startTlsApi();
    const proxy = await startProxy();
    await w.exits(0, [...RUN, ...trust()], { env: { HTTP_PROXY: proxy.origin } });
    expect(proxy.tunnels).toEqual([]);
  });

  it.each([
    [() => ['--cacert', 'absent.pem'], /--cacert: cannot read .*absent\.pem/],
    [() => ['--cacert', pem('ca-key')], /--cacert: .* holds no certificate/],
    [() => ['--cert', pem('client')], /--cert, with no --key: .* holds no private key/],
    [() => ['--cert', pem('client'), '--key', pem('server-key')], /do not make a pair/],
  ])('refuses unusable files before sending (%#)', async (flags, message) => {
    const { w } = await startTlsApi();
    expect((await w.exits(2, [...RUN, ...flags()])).stderr).toMatch(message);
  });
});
