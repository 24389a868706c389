import { exec } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import type { ConnectionOptions } from '../http/connections.js';
import type { HttpOptions } from '../http/http-sender.js';
import type { ReplyOptions } from '../judge/policy.js';
import type { Flags } from '../options/flags.js';
import type { Settings } from '../options/settings.js';
import type { Wrappers } from '../plan/task-maker.js';
import type { Env } from '../request/template.js';
import { BearerTokens } from '../scripts/bearer.js';
import type { Fetch } from '../scripts/task.js';
import { formatDuration } from '../text/units.js';
import type { Context } from './context.js';
import { maxIdleConnections } from './open-files.js';
import { VERSION } from './version.js';

const AUTH_COMMAND_TIMEOUT_MS = 120_000;

/** What `HttpSender` is made with. A bad certificate or proxy is refused here. */
export function httpOptions(settings: Settings, env: Env): HttpOptions {
  return {
    connectTimeoutMs: settings.connectTimeoutMs,
    maxIdle: maxIdleConnections(settings),
    userAgent: `ratebatch/${VERSION}`,
    tls: readTls(settings.flags),
    proxy: readProxy(env),
  };
}

/** Readies the first token and the cache. `notice` is told of trouble later on. */
export async function openWrappers(
  settings: Settings,
  context: Context,
  notice: (code: string, message: string) => void,
): Promise<Wrappers> {
  const { authCommand } = settings;
  const { clock } = context;
  const renew = (command: string): Promise<string | undefined> =>
    mintToken(command, context).catch((error: unknown) => void notice('auth-command', messageOf(error)));
  const tokens =
    authCommand === undefined
      ? undefined
      : new BearerTokens(await mintToken(authCommand, context), () => renew(authCommand), clock);
  const bearer: Wrappers['bearer'] = tokens && ((fetch) => tokens.wrap(fetch));
  const cacheFolders = new Set([settings, ...settings.steps].flatMap(({ cache }) => cache ?? []));
  if (cacheFolders.size === 0) return { bearer };

  const [{ caching }, { openCacheStore }] = await Promise.all([
    import('../cache/cache.js'),
    import('../cache/cache-store.js'),
  ]);
  const stores = new Map(
    [...cacheFolders].map((folder) => [folder, openCacheStore(folder, (message) => notice('cache', message))]),
  );
  const certificate = readTls(settings.flags).cert?.toString() ?? '';
  const lateCredential = (): string => (tokens?.token ?? '') + certificate;
  const cache = (fetch: Fetch, request: ReplyOptions & Pick<Settings, 'cache' | 'cacheTtlMs'> = settings): Fetch => {
    const store = stores.get(request.cache ?? '');
    return store
      ? caching(fetch, { store, ttlMs: request.cacheTtlMs, clock, lateCredential, judging: request })
      : fetch;
  };
  return { bearer, cache };
}

/** No message repeats the command or anything that it printed: both are credentials. */
function mintToken(command: string, { env, cwd }: Context): Promise<string> {
  return new Promise((resolve, reject) => {
    const fail = (what: string): void =>
      reject(new RatebatchError(`--auth-command ${what}. Run it by hand to see why.`));
    exec(command, { env, cwd, timeout: AUTH_COMMAND_TIMEOUT_MS }, (error, output) => {
      const token = output.trim().replace(/^Bearer\s+/i, '');
      if (error?.killed) fail(`did not end within ${formatDuration(AUTH_COMMAND_TIMEOUT_MS)}`);
      else if (error) fail(`failed with ${error.signal ?? `exit code ${error.code}`}`);
      else if (!/^[!-~]+$/.test(token)) fail(token ? 'must print the token and nothing else' : 'printed nothing');
      else resolve(token);
    }).stdin?.end();
  });
}

function readTls(flags: Flags): ConnectionOptions['tls'] {
  const read = (flag: string, path: string | undefined, mark: string): Buffer | undefined => {
    if (path === undefined) return undefined;
    let pem: Buffer;
    try {
      pem = readFileSync(path);
    } catch (error) {
      throw new RatebatchError(`${flag}: cannot read ${path} (${codeOf(error)}).`);
    }
    if (!pem.includes(`${mark}-----`))
      throw new RatebatchError(`${flag}: ${path} holds no ${mark.toLowerCase()} in PEM form.`);
    return pem;
  };
  const ca = read('--cacert', flags.cacert, 'CERTIFICATE');
  const cert = read('--cert', flags.cert, 'CERTIFICATE');
  const key = read(flags.key === undefined ? '--cert, with no --key' : '--key', flags.key ?? flags.cert, 'PRIVATE KEY');
  try {
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    throw new RatebatchError(`--cert and --key do not make a pair, or the key has a passphrase (${codeOf(error)}).`);
  }
  return { ca, cert, key };
}

function readProxy(env: Env): ConnectionOptions['proxy'] {
  const variable = (name: string): string => env[name.toLowerCase()] || env[name] || '';
  const urlIn = (name: string): string => {
    // As in curl, the scheme may be left out.
    const url = variable(name).replace(/^(?!\w+:\/\/|$)/, 'http://');
    if (url === '' || isProxyUrl(url)) return url;
    throw new RatebatchError(
      `${name} is not the address of an HTTP proxy. Write it like http://proxy.example:3128, with any login percent-encoded.`,
    );
  };
  const proxy = { httpProxy: urlIn('HTTP_PROXY'), httpsProxy: urlIn('HTTPS_PROXY'), noProxy: variable('NO_PROXY') };
  return proxy.httpProxy || proxy.httpsProxy ? proxy : undefined;
}

function isProxyUrl(text: string): boolean {
  try {
    const { protocol, username, password } = new URL(text);
    // undici would throw on a stray % only at the first request.
    decodeURIComponent(`${username}:${password}`);
    return protocol === 'http:' || protocol === 'https:';
  } catch {
    return false;
  }
}
