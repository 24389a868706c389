import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import type { Headers, Request } from '../exchange.js';
import { formatDuration } from '../text/units.js';
import { ACCEPT_ENCODING, BodyReader } from './body.js';
import { type ConnectionOptions, Connections, discard } from './connections.js';
import { networkFault, proxyRefusal } from './faults.js';
import type { Download, Sender, SendFault, SendLimits, SendResult } from './sender.js';

export interface HttpOptions extends ConnectionOptions {
  readonly userAgent: string;
}

export class HttpSender implements Sender {
  readonly #options: HttpOptions;
  readonly #connections: Connections;
  readonly #handOvers: (() => void)[] = [];

  constructor(options: HttpOptions) {
    this.#options = options;
    this.#connections = new Connections(options);
  }

  send(request: Request, limits: SendLimits, download?: Download): Promise<SendResult> {
    const { origin, path, method, body } = request;
    const headers = { 'user-agent': this.#options.userAgent, accept: '*/*', 'accept-encoding': ACCEPT_ENCODING };
    Object.assign(headers, request.headers);
    return new Promise((resolve) => {
      const connection = this.#connections.borrow(origin);
      const attempt = new Attempt(limits, download, (result, reusable) => {
        if (reusable) this.#connections.giveBack(origin, connection);
        // Not from inside undici's own callback.
        else queueMicrotask(() => discard(connection));
        this.#handOver(() => resolve(result));
      });
      connection.dispatch({ origin, path, method, headers, body }, attempt);
    });
  }

  close(): void {
    this.#connections.close();
  }

  /** Waits until every ready socket is read. Dealing with the replies together keeps the code in the CPU's caches. */
  #handOver(deliver: () => void): void {
    if (this.#handOvers.push(deliver) > 1) return;
    setImmediate(() => {
      for (const one of this.#handOvers.splice(0)) one();
    });
  }
}

class Attempt implements Dispatcher.DispatchHandler {
  readonly #options: SendLimits;
  readonly #download: Download | undefined;
  readonly #timer: NodeJS.Timeout;
  #settle: ((result: SendResult, reusable: boolean) => void) | undefined;
  #sent = false;
  #ended = false;
  #head: { status: number; headers: Headers; body: BodyReader } | undefined;

  constructor(
    options: SendLimits,
    download: Download | undefined,
    settle: (result: SendResult, reusable: boolean) => void,
  ) {
    this.#options = options;
    this.#download = download;
    this.#settle = settle;
    this.#timer = setTimeout(() => this.#timeOut(), Math.min(options.timeoutMs, 2 ** 31 - 1));
  }

  /** Runs just before the first byte is written. Error codes alone cannot tell whether that happened. */
  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.#settle) this.#sent = true;
    // It was reported as never sent, so it must not leave now.
    else controller.abort(new Error('timed out'));
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number, raw: IncomingHttpHeaders): void {
    if (status < 200) return;
    const headers = joinRepeats(raw);
    const done = (fault?: SendFault): void => this.#finish(fault);
    const body = new BodyReader(controller, headers['content-encoding'], this.#options.readLimitBytes, done);
    this.#head = { status, headers, body };
    if (this.#download?.wanted(status)) body.saveTo(this.#download.path);
  }

  onResponseData(_: Dispatcher.DispatchController, chunk: Buffer): void {
    if (!this.#settle) return;
    if (this.#download) this.#timer.refresh();
    this.#head?.body.write(chunk);
  }

  onResponseEnd(): void {
    if (!this.#settle) return;
    this.#ended = true;
    // Only our own disk or decoder is left to wait for.
    clearTimeout(this.#timer);
    this.#head?.body.end();
  }

  onResponseError(_: Dispatcher.DispatchController, error: Error): void {
    const refusal = proxyRefusal(error);
    if (refusal) this.#sent = false;
    this.#finish(refusal ?? networkFault(error, this.#sent));
  }

  #timeOut(): void {
    const missing = !this.#sent ? 'no connection' : this.#head ? 'the reply was not complete' : 'no reply';
    this.#finish({
      code: 'timeout',
      message: `${missing} within ${formatDuration(this.#options.timeoutMs)} (--timeout)`,
    });
  }

  #finish(fault: SendFault | undefined): void {
    const settle = this.#settle;
    if (!settle) return;
    this.#settle = undefined;
    clearTimeout(this.#timer);
    const head = this.#head;
    if (fault) head?.body.abandon();
    const reply = head && {
      status: head.status,
      headers: head.headers,
      body: head.body.bytes,
      truncated: head.body.truncated || fault !== undefined,
    };
    settle({ sent: this.#sent, reply, fault }, this.#ended && !fault && !head?.body.truncated);
  }
}

function joinRepeats(raw: IncomingHttpHeaders): Headers {
  for (const name in raw) {
    const value = raw[name];
    if (Array.isArray(value)) raw[name] = value.join(', ');
  }
  return raw as Headers;
}
