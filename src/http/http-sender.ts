import type { Dispatcher } from 'undici';
import type { Request } from '../exchange.js';
import { acceptEncoding } from './codings.js';
import { type ConnectionOptions, Connections } from './connections.js';
import type { Download, Sender, SendLimits, SendResult } from './sender.js';
import { Timeouts } from './timeouts.js';
import { Transfer } from './transfer.js';

/**
 * A server may close an idle connection with no warning, gunicorn after 2 s and some sooner. A request that crosses
 * the close is in doubt, so one that must happen once takes a new connection after this long.
 */
const MAX_IDLE_MS_FOR_CREATE = 400;

export interface HttpOptions extends ConnectionOptions {
  readonly userAgent: string;
}

export class HttpSender implements Sender {
  readonly #userAgent: string;
  readonly #connections: Connections;
  readonly #timeouts = new Timeouts();
  readonly #handOvers: (() => void)[] = [];

  constructor(options: HttpOptions) {
    this.#userAgent = options.userAgent;
    this.#connections = new Connections(options);
  }

  send(request: Request, limits: SendLimits, download?: Download): Promise<SendResult> {
    const { origin, path, method, effect, upload } = request;
    const headers: Record<string, string> = { 'user-agent': this.#userAgent, accept: '*/*', ...request.headers };
    headers['accept-encoding'] = acceptEncoding(request.headers, download?.asServed === true);
    if (upload) headers['content-length'] = String(upload.lengthBytes);
    const maxIdleMs = effect === 'create' ? MAX_IDLE_MS_FOR_CREATE : Number.POSITIVE_INFINITY;
    return new Promise((resolve) => {
      const connection = this.#connections.borrow(origin, maxIdleMs);
      const transfer = new Transfer(connection, this.#timeouts, limits, download, (result, isReusable) => {
        if (isReusable) this.#connections.giveBack(origin, connection);
        // Not from inside undici's own callback.
        else queueMicrotask(() => connection.destroy());
        this.#handOver(() => resolve(result));
      });
      const body = upload ? transfer.chunksOf(upload) : request.body;
      // Nothing is pipelined, so `blocking` would only cost a turn of undici's queue.
      const options = { origin, path, method, headers, body, blocking: false };
      // undici takes an async iterable as a body, though its types do not say so.
      connection.dispatcher.dispatch(options as Dispatcher.DispatchOptions, transfer);
    });
  }

  close(): void {
    this.#connections.close();
    this.#timeouts.close();
  }

  /** Waits until every ready socket is read. Dealing with the replies together keeps the code in the CPU's caches. */
  #handOver(deliver: () => void): void {
    if (this.#handOvers.push(deliver) > 1) return;
    setImmediate(() => {
      for (const one of this.#handOvers.splice(0)) one();
    });
  }
}
