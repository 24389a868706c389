import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { systemClock } from '../clock.js';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import { connectRedis } from '../fleet/redis.js';
import { Api, type Incoming, type SandboxStats } from './api.js';
import { memoryLimiter } from './limiter.js';
import type { SandboxAnswer, SandboxOptions } from './options.js';
import { compilePolicy } from './policy.js';
import { redisLimiter } from './redis-limiter.js';

export interface Sandbox {
  /** With no slash at its end. */
  readonly url: string;
  stats(): SandboxStats;
  /** Cuts off any request that is still waiting. */
  close(): Promise<void>;
}

const KEPT_BODY_BYTES = 1e6;
/** Well past a client's own idle time, so that we do not close a connection just as a request sets out on it. */
const KEEP_ALIVE_MS = 65_000;

export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const { host = '127.0.0.1', port = 0, algorithm = 'fixed', clock = systemClock, redisUrl } = options;
  const policy = compilePolicy(options);
  const limiter =
    redisUrl === undefined ? memoryLimiter(algorithm, clock) : redisLimiter(algorithm, await connectRedis(redisUrl));
  const api = new Api(options, policy, limiter, clock);

  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    receive(request, options.respond || options.dialect === 'openai' ? KEPT_BODY_BYTES : 0)
      .then((incoming) => api.answer(incoming))
      // A caller that hung up mid-body, or a `respond` that threw.
      .catch((error): SandboxAnswer => ({ status: 500, body: { error: 'internal_error', message: messageOf(error) } }))
      .then((answer) => (answer === 'dropped' ? request.socket.destroy() : send(response, answer, clock.wallMs())));
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    api.close();
    throw new RatebatchError(
      codeOf(error) === 'EADDRINUSE'
        ? `Port ${port} on ${host} is in use. Pass another --port, or leave it out to get a free one.`
        : `Cannot listen on ${host}, port ${port} (${codeOf(error) ?? messageOf(error)}). Check --host and --port.`,
    );
  }

  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    stats: () => ({ ...api.stats }),
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      api.close();
      await closed;
    },
  };
}

/** The body passes through a digest, so its size does not matter. */
async function receive(request: IncomingMessage, keptBytes: number): Promise<Incoming> {
  const { method = 'GET', url: path = '/', headers } = request;
  const address = request.socket.remoteAddress ?? '';
  const digest = createHash('sha256').update(`${method} ${path}\n`);
  const kept: Buffer[] = [];
  let room = keptBytes;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    digest.update(chunk);
    if (room > 0) kept.push(chunk.subarray(0, room));
    room -= chunk.length;
  }
  return { method, path, headers, address, body: Buffer.concat(kept).toString(), payload: digest.digest('base64url') };
}

function send(response: ServerResponse, answer: SandboxAnswer, wallMs: number): void {
  response.statusCode = answer.status;
  const headers = { Date: new Date(wallMs).toUTCString(), 'Content-Type': 'application/json', ...answer.headers };
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.end(typeof answer.body === 'string' ? answer.body : `${JSON.stringify(answer.body)}\n`);
}
