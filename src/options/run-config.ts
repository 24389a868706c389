import { type ZodType, z } from 'zod';
import { RatebatchError } from '../errors.js';
import { compileRoute } from '../lanes/route-pattern.js';
import { plainText } from '../text/plain-text.js';
import { parseRate } from '../text/units.js';
import { oneOrMany, parsedText, readConfigFile } from './config-file.js';
import { dashed, FLAGS, type Flags, isSwitch } from './flags.js';
import type { HostsAndRoutes } from './settings.js';
import { positiveNumber, wholeNumber } from './values.js';

const IN_CONFIG = [...FLAGS].filter(([name]) => name !== 'config');

const flagSchemas = IN_CONFIG.map(([name, flag]): [string, ZodType] => {
  const value = isSwitch(flag) ? z.enum(['true', 'false']).transform((text) => text === 'true') : z.string();
  return [dashed(name), (flag.repeats ? oneOrMany(z.string()) : value).optional()];
});

const hostSchema = z.strictObject({
  qps: parsedText(positiveNumber).optional(),
  burst: parsedText(wholeNumber).optional(),
  limit: oneOrMany(parsedText(parseRate)).optional(),
  'token-limit': oneOrMany(parsedText(parseRate)).optional(),
  concurrency: parsedText(wholeNumber).optional(),
});

const routeSchema = z.strictObject({
  cost: parsedText((text) => (text === '0' ? 0 : positiveNumber(text))).optional(),
  concurrency: parsedText(wholeNumber).optional(),
});

const schema = z.strictObject({
  ...Object.fromEntries(flagSchemas),
  hosts: z.record(z.string(), hostSchema).optional(),
  routes: z.record(z.string(), routeSchema).optional(),
});

/**
 * `given` are the flags, which beat the file, and so also its limits for single hosts. A file that is only `remembered`
 * from an earlier invocation cannot set what holds for one alone, or every resume would be `--fresh` again.
 */
export function readRunConfig(
  path: string,
  given: Flags,
  { remembered = false } = {},
): HostsAndRoutes & { readonly flags: Flags } {
  const { hosts = {}, routes = {}, ...rest } = readConfigFile(path, schema);
  const byName: Record<string, unknown> = rest;
  const within = <T>(field: string, read: () => T): T => {
    try {
      return read();
    } catch (error) {
      throw error instanceof RatebatchError ? new RatebatchError(`${path}: ${field}: ${error.message}`) : error;
    }
  };
  for (const [pattern, { burst, qps }] of Object.entries(hosts)) {
    if (burst && !(qps ?? given.qps ?? byName.qps)) {
      throw new RatebatchError(
        `${path}: hosts.${plainText(pattern)}: burst does nothing without qps. Add that, or leave it out.`,
      );
    }
  }
  const inForce = IN_CONFIG.filter(([, { once }]) => !(once && remembered));
  return {
    flags: Object.fromEntries(inForce.map(([name]) => [name, byName[dashed(name)]]).filter(([, value]) => value)),
    hosts: Object.entries(hosts).map(([pattern, host]) => ({
      matches: within('hosts', () => compileHost(pattern)),
      limits: {
        ...(host.qps && !given.qps && { qps: host.qps }),
        ...(host.burst && !given.burst && { burst: host.burst }),
        ...(host.limit && !given.limit && { limits: host.limit }),
        ...(host['token-limit'] && !given.tokenLimit && { tokenLimits: host['token-limit'] }),
        concurrency: host.concurrency,
      },
    })),
    routes: Object.entries(routes).map(([name, { cost, concurrency }]) => ({
      name,
      cost,
      concurrency,
      matches: within('routes', () => compileRoute(name)),
    })),
  };
}

/** `api.example.com`, `*.example.com`, `localhost:8080`, or a whole origin. */
function compileHost(pattern: string): (origin: string) => boolean {
  const [, scheme, star, name, port] =
    /^(https?:\/\/)?(\*\.)?([^\s/:*@[\]]+|\[[\da-f:]+\])(?::(\d+))?\/?$/.exec(pattern.toLowerCase()) ?? [];
  const wanted = name && URL.parse(`http://${name}`)?.hostname;
  if (!wanted)
    throw new RatebatchError('a key is not a host. Write it like api.example.com, *.example.com or localhost:8080.');
  return (origin) => {
    const [, ownScheme, host = '', ownPort = ownScheme === 'https://' ? '443' : '80'] =
      /^(https?:\/\/)(.*?)(?::(\d+))?$/.exec(origin) ?? [];
    const sameHost = star ? host.endsWith(`.${wanted}`) : host === wanted;
    return sameHost && (scheme ?? ownScheme) === ownScheme && (port ?? ownPort) === ownPort;
  };
}
