import type { Request } from '../exchange.js';
import { MASK } from '../secrets/mask.js';

export function parameterIn(path: string, name: string): string | undefined {
  return new URLSearchParams(pairsOf(path).join('&')).get(name) ?? undefined;
}

/** Leaves the other parameters exactly as they were written. */
export function withParameter(path: string, name: string, value: string): string {
  const others = pairsOf(path).filter((pair) => nameOf(pair) !== name);
  return withPairs(path, [...others, new URLSearchParams({ [name]: value }).toString()]);
}

/** Adds the credentials in the query of `first` that `path` lacks. */
export function withCredentialsOf(first: Request, path: string): string {
  const pairs = pairsOf(path);
  const secretNames = pairsOf(first.shownPath)
    .filter((pair) => pair.includes(MASK) || pair.includes('{{env.'))
    .map(nameOf);
  const lacking = secretNames.filter((name) => !pairs.some((pair) => nameOf(pair) === name));
  const carried = pairsOf(first.path).filter((pair) => lacking.includes(nameOf(pair)));
  return carried.length === 0 ? path : withPairs(path, [...pairs, ...carried]);
}

/** Puts back what was masked in a stored path, from the same segment or parameter of the row's own request. */
export function unmasked(stored: string, { path }: Request): string {
  if (!stored.includes(MASK)) return stored;
  const own = path.split(/(?=[/?&])/);
  const parameterOf = (part: string): string | undefined => /^[?&]([^=]*)=/.exec(part)?.[1];
  const restored = stored.split(/(?=[/?&])/).map((part, at) => {
    const name = parameterOf(part);
    const original = name === undefined ? own[at] : own.find((one) => parameterOf(one) === name);
    return part.includes(MASK) && original ? part.charAt(0) + original.slice(1) : part;
  });
  return restored.join('');
}

function pairsOf(path: string): string[] {
  const [, query = ''] = path.split(/\?(.*)/s);
  return query.split('&').filter((pair) => pair !== '');
}

function withPairs(path: string, pairs: readonly string[]): string {
  return `${path.replace(/\?.*/s, '')}?${pairs.join('&')}`;
}

function nameOf(pair: string): string | undefined {
  return [...new URLSearchParams(pair).keys()][0];
}
