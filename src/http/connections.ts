import { buildConnector, Client, type Dispatcher, EnvHttpProxyAgent } from 'undici';

export interface ConnectionOptions {
  readonly connectTimeoutMs: number;
  /** The most that are kept open while unused, over all origins. */
  readonly maxIdle: number;
  readonly tls: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer };
  readonly proxy: { readonly httpProxy: string; readonly httpsProxy: string; readonly noProxy: string } | undefined;
}

/** The attempt keeps its own time: undici's timers tick only twice a second. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };

/**
 * Lends out connections, one request each. Unlike undici's `Agent`, it bounds the idle ones over all origins, and
 * lets one be destroyed alone, which is the only way to end a request that is still connecting.
 */
export class Connections {
  readonly #open: (origin: string) => Dispatcher;
  readonly #maxIdle: number;
  readonly #idle = new Map<string, Dispatcher[]>();
  #idleCount = 0;

  constructor({ connectTimeoutMs, maxIdle, tls, proxy }: ConnectionOptions) {
    this.#maxIdle = maxIdle;
    const connect = { ...tls, timeout: connectTimeoutMs };
    const connector = buildConnector(connect);
    const proxyTls = { ca: tls.ca, timeout: connectTimeoutMs };
    // As in curl, and unlike in undici, HTTP_PROXY does not stand in for HTTPS_PROXY.
    this.#open = (origin) =>
      (origin.startsWith('https:') ? proxy?.httpsProxy : proxy?.httpProxy)
        ? new EnvHttpProxyAgent({ ...NO_TIMEOUTS, ...proxy, connect, proxyTls, proxyTunnel: false, connections: 1 })
        : new Client(origin, { ...NO_TIMEOUTS, connect: connector });
  }

  borrow(origin: string): Dispatcher {
    const connection = this.#idle.get(origin)?.pop();
    if (!connection) return this.#open(origin);
    this.#idleCount -= 1;
    return connection;
  }

  giveBack(origin: string, connection: Dispatcher): void {
    const idle = this.#idle.get(origin);
    if (idle) idle.push(connection);
    else this.#idle.set(origin, [connection]);
    this.#idleCount += 1;
    if (Math.max(this.#idleCount, this.#idle.size) > this.#maxIdle) this.#evict(this.#maxIdle / 2);
  }

  close(): void {
    this.#evict(0);
  }

  /** Oldest origins first. */
  #evict(keepCount: number): void {
    for (const [origin, idle] of this.#idle) {
      if (Math.max(this.#idleCount, this.#idle.size) <= keepCount) return;
      for (const connection of idle) discard(connection);
      this.#idleCount -= idle.length;
      this.#idle.delete(origin);
    }
  }
}

export function discard(connection: Dispatcher): void {
  void connection.destroy();
}
