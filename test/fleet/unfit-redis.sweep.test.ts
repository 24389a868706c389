import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { Redis } from 'ioredis';
import { expect, it, onTestFinished } from 'vitest';
import { connectRedis } from '../../src/fleet/redis.js';
import { startApi } from '../support/api.js';
import { until, urlList } from '../support/cli.js';
import { describeWithRedis, freePort, startRedis } from '../support/redis.js';
import { itInSoak } from '../support/sweep.js';
import { fleetWorkspace } from './support.js';

/** Passes each new connection on to whichever port `target` names by then, as a failover's address does. */
async function relay(target: () => number, make = createServer) {
  const server = make((socket) => {
    const upstream = connect(target(), '127.0.0.1');
    socket.pipe(upstream).pipe(socket);
    for (const end of [socket, upstream]) end.on('error', () => [socket.destroy(), upstream.destroy()]);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

describeWithRedis('a Redis that is there but unfit', () => {
  it.each([
    ['is out of memory', async () => ['--maxmemory', '1'], /out of memory/],
    ['lacks replicas', async () => ['--min-replicas-to-write', '1'], /lacks replicas/],
    ['is a replica', async () => ['--replicaof', '127.0.0.1', `${await freePort()}`], /is a replica/],
    ['runs no scripts', async () => ['--user', 'default', 'on', 'nopass', '~*', '+@all', '-@scripting'], /run EVAL/],
  ])('is refused for its real fault when it %s', async (_, settings, cause) => {
    const redis = await startRedis(await settings());
    onTestFinished(redis.close);
    await expect(connectRedis(redis.url)).rejects.toThrow(cause);
  });

  it('is refused when it has too many clients', async () => {
    const { redis, client } = await fleetWorkspace(['--maxclients', '1']);
    await client.ping();
    await expect(connectRedis(redis.url)).rejects.toThrow(/too many clients/);
  });

  it('is followed through a failover', async () => {
    const [old, next] = [await fleetWorkspace(), await fleetWorkspace()];
    let port = old.redis.port;
    const redis = await connectRedis(`redis://127.0.0.1:${await relay(() => port)}`);
    onTestFinished(() => redis.disconnect());
    port = next.redis.port;
    await old.client.replicaof('127.0.0.1', port);
    await expect(redis.set('seen', '1')).rejects.toThrow(/READONLY/);
    await until(() => redis.set('seen', '1').catch(() => false));
    expect(await next.client.get('seen')).toBe('1');
  });

  it('is reached over TLS, under its server name, by REDISS:// in capitals', async () => {
    const space = await fleetWorkspace();
    const [key, cert] = [space.path('key.pem'), space.path('cert.pem')];
    const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost'];
    const newKey = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', key];
    execFileSync('openssl', ['req', '-x509', ...newKey, '-out', cert, ...subject], { stdio: 'ignore' });
    const names = [];
    const port = await relay(
      () => space.redis.port,
      (accept) =>
        createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
          names.push(socket.servername);
          accept(socket);
        }),
    );
    space.write('jobs.csv', urlList((await startApi()).origin, 3));
    const run = space.start(['run', 'jobs.csv', '--redis', `REDISS://localhost:${port}`], {
      env: { NODE_EXTRA_CA_CERTS: cert },
    });
    expect([(await run.ended).code, names]).toEqual([0, ['localhost']]);
  });

  it('serves a queue under an ACL without INFO', async () => {
    const api = await startApi();
    const space = await fleetWorkspace();
    await space.client.acl('SETUSER', 'default', '-@dangerous');
    space.write('jobs.csv', urlList(api.origin, 20));
    const worker = await space.worker(api.origin);
    const { stderr } = await space.exits(0, space.distribute());
    worker.child.kill('SIGTERM');
    expect([api.seen.length, (await worker.ended).code]).toEqual([20, 143]);
    expect(stderr + worker.output.stderr).not.toMatch(/INFO|NOPERM/i);
  });

  itInSoak.each([
    ['has room for no more clients', (client: Redis) => client.config('SET', 'maxclients', '4'), /too many clients/],
    ['denies a command of the queue', (client: Redis) => client.acl('SETUSER', 'default', '-bzpopmin'), /ACL/],
  ])('stops a distributed run with the cause when it %s, and the worker obeys SIGTERM', async (_, spoil, cause) => {
    const api = await startApi(() => new Promise((resolve) => setTimeout(resolve, 100, {})));
    const space = await fleetWorkspace();
    space.write('jobs.csv', urlList(api.origin, 2000));
    const worker = await space.worker(api.origin);
    await spoil(space.client);
    expect((await space.exits(3, space.distribute('--qps', '2', '--max-outage', '3s'))).stderr).toMatch(cause);
    worker.child.kill('SIGTERM');
    expect((await worker.ended).code).toBe(143);
    expect(worker.output.stderr).toMatch(cause);
  });

  itInSoak('stops a distributed run with the cause when it fills up on the way', async () => {
    const api = await startApi();
    const space = await fleetWorkspace();
    space.write('jobs.csv', urlList(api.origin, 2000));
    const worker = await space.worker(api.origin);
    const run = space.start(space.distribute('--qps', '20', '--max-outage', '2s'));
    await until(() => api.seen.length > 3);
    await space.client.config('SET', 'maxmemory', '1');
    const { code, stderr } = await run.ended;
    expect([code, stderr]).toEqual([3, expect.stringMatching(/out of memory/)]);
    worker.child.kill('SIGTERM');
    expect((await worker.ended).code).toBe(143);
  });
});
