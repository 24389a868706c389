import { blaming, RatebatchError } from '../errors.js';
import type { RouteRule } from '../lanes/lanes.js';
import { compileRoute } from '../lanes/route-pattern.js';
import type { StatedLimits } from '../pacing/pacer.js';
import { plainText } from '../text/plain-text.js';
import { conflict } from './conflicts.js';
import type { Flags, FlagsOf } from './flags.js';
import { HOST_OPTIONS, ROUTE_OPTIONS } from './table.js';
import { readValues } from './values.js';

/** The limits that the user stated for an origin: those of the first of `hosts` that matches, over the top level's. */
export function readStatedLimits({ hosts = {}, concurrency, ...top }: Flags): (origin: string) => StatedLimits {
  const statedOf = (flags: FlagsOf<typeof HOST_OPTIONS>): StatedLimits => {
    const { limit, tokenLimit, ...others } = readValues(HOST_OPTIONS, { ...top, ...flags });
    return { ...others, limits: limit, tokenLimits: tokenLimit };
  };
  const byHost = Object.entries(hosts).map(([pattern, flags]) => {
    if (flags.burst && !(flags.qps ?? top.qps)) {
      const message = `hosts.${plainText(pattern)}: burst does nothing without qps. Add that, or leave it out.`;
      throw new RatebatchError(message, { code: 'conflict', option: 'hosts' });
    }
    return { matches: compileHost(pattern), stated: statedOf(flags) };
  });
  if (top.burst && !top.qps && !byHost.some(({ stated }) => stated.qps)) {
    throw conflict('--burst does nothing without --qps. Add that, or leave it out.');
  }
  const stated = statedOf({});
  return (origin) => byHost.find((host) => host.matches(origin))?.stated ?? stated;
}

export function readRoutes({ routes = {} }: Flags): RouteRule[] {
  return Object.entries(routes).map(([name, flags]) => ({
    name,
    ...readValues(ROUTE_OPTIONS, flags),
    matches: blaming({ option: 'routes', prefix: 'routes: ' }, () => compileRoute(name)),
  }));
}

/** `api.example.com`, `*.example.com`, `localhost:8080`, or a whole origin. */
function compileHost(pattern: string): (origin: string) => boolean {
  const [, scheme, star, name, port] =
    /^(https?:\/\/)?(\*\.)?([^\s/:*@[\]]+|\[[\da-f:]+\])(?::(\d+))?\/?$/.exec(pattern.toLowerCase()) ?? [];
  const wanted = name && URL.parse(`http://${name}`)?.hostname;
  if (!wanted)
    throw new RatebatchError(
      'hosts: a key is not a host. Write it like api.example.com, *.example.com or localhost:8080.',
      { option: 'hosts' },
    );
  return (origin) => {
    const [, ownScheme, host = '', ownPort = ownScheme === 'https://' ? '443' : '80'] =
      /^(https?:\/\/)(.*?)(?::(\d+))?$/.exec(origin) ?? [];
    const sameHost = star ? host.endsWith(`.${wanted}`) : host === wanted;
    return sameHost && (scheme ?? ownScheme) === ownScheme && (port ?? ownPort) === ownPort;
  };
}
