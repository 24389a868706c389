import { Socket } from 'node:net';
import { buildConnector, Client, type Dispatcher, EnvHttpProxyAgent } from 'undici';
import { MAX_HEADER_BYTES } from './faults.js';
import { SocketWatch } from './socket-watch.js';

export interface ConnectionOptions {
  readonly connectTimeoutMs: number;
  /** The most that are kept open while unused, over all origins. */
  readonly maxIdle: number;
  readonly tls: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer };
  readonly proxy: { readonly httpProxy: string; readonly httpsProxy: string; readonly noProxy: string } | undefined;
}

/** The attempt keeps its own time: undici's timers tick only twice a second. */
const CLIENT_OPTIONS = { headersTimeout: 0, bodyTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES };
/** For each address of a host but the last. Node's own 250 ms is too short for a far one. */
const ADDRESS_TIMEOUT_MS = 1500;

/** One socket at a time to one origin, directly or through a proxy. */
export class Connection {
  readonly dispatcher: Dispatcher;
  watch: SocketWatch | undefined;
  /** By the wall clock, which also runs while the machine sleeps. */
  idleSinceMs = 0;
  #socket: Socket | undefined;

  constructor(open: (clientOf: (origin: string | URL, connect: buildConnector.connector) => Client) => Dispatcher) {
    this.dispatcher = open(
      (origin, connect) => new Client(origin, { ...CLIENT_OPTIONS, connect: this.#watched(connect) }),
    );
  }

  destroy(): void {
    void this.dispatcher.destroy();
    // undici leaves one that is still connecting.
    this.#socket?.destroy();
  }

  #watched(connect: buildConnector.connector): buildConnector.connector {
    return (target, callback) => {
      const connecting: unknown = connect(target, (...outcome) => {
        if (outcome[1]) this.watch = new SocketWatch(outcome[1]);
        callback(...outcome);
      });
      if (connecting instanceof Socket) this.#socket = connecting;
    };
  }
}

/**
 * Lends out connections, one request each. Unlike undici's `Agent`, it bounds the idle ones over all origins, and
 * lets one be destroyed alone, which is the only way to end a request that is still connecting.
 */
export class Connections {
  readonly #options: ConnectionOptions;
  readonly #connect: buildConnector.BuildOptions;
  readonly #connector: buildConnector.connector;
  /** The one that was used last comes last. */
  readonly #idle = new Map<string, Connection[]>();
  #idleCount = 0;

  constructor(options: ConnectionOptions) {
    const { tls, connectTimeoutMs: timeout } = options;
    this.#options = options;
    this.#connect = { ...tls, timeout, autoSelectFamilyAttemptTimeout: ADDRESS_TIMEOUT_MS };
    this.#connector = buildConnector(this.#connect);
  }

  borrow(origin: string, maxIdleMs: number): Connection {
    const connection = this.#idle.get(origin)?.pop();
    if (!connection) return this.#open(origin);
    this.#idleCount -= 1;
    if (Math.abs(Date.now() - connection.idleSinceMs) <= maxIdleMs) return connection;
    connection.destroy();
    return this.#open(origin);
  }

  giveBack(origin: string, connection: Connection): void {
    const { maxIdle } = this.#options;
    connection.idleSinceMs = Date.now();
    const idle = this.#idle.get(origin);
    if (idle) idle.push(connection);
    else this.#idle.set(origin, [connection]);
    this.#idleCount += 1;
    if (Math.max(this.#idleCount, this.#idle.size) > maxIdle) this.#evict(maxIdle / 2);
  }

  close(): void {
    this.#evict(0);
  }

  #open(origin: string): Connection {
    const { proxy } = this.#options;
    // As in curl, and unlike in undici, HTTP_PROXY does not stand in for HTTPS_PROXY.
    const proxyUrl = origin.startsWith('https:') ? proxy?.httpsProxy : proxy?.httpProxy;
    if (!proxy || !proxyUrl) return new Connection((clientOf) => clientOf(origin, this.#connector));
    return new Connection(
      (clientOf) =>
        new EnvHttpProxyAgent({
          ...proxy,
          token: loginOf(proxyUrl),
          connect: this.#connect,
          proxyTls: { ...this.#connect, cert: undefined, key: undefined },
          proxyTunnel: false,
          // A host in NO_PROXY comes with options in place of a connector.
          factory: (target, { connect }: Client.Options) =>
            clientOf(target, typeof connect === 'function' ? connect : this.#connector),
        }),
    );
  }

  /** Oldest origins first. */
  #evict(keepCount: number): void {
    for (const [origin, idle] of this.#idle) {
      if (Math.max(this.#idleCount, this.#idle.size) <= keepCount) return;
      for (const connection of idle) connection.destroy();
      this.#idleCount -= idle.length;
      this.#idle.delete(origin);
    }
  }
}

/** undici sends none if the password is empty, as in `http://KEY:@proxy`. */
function loginOf(proxyUrl: string): string | undefined {
  const { username, password } = new URL(proxyUrl);
  const login = decodeURIComponent(`${username}:${password}`);
  return login === ':' ? undefined : `Basic ${Buffer.from(login).toString('base64')}`;
}
