import { type BareItem, type List, type Parameters, ParseError, parseDictionary, parseList } from 'structured-headers';
import type { Draft, Sheet } from './sheet.js';
import { NO_RESET, readReset } from './values.js';

/** The fields of the IETF drafts that use RFC 8941 syntax. As the drafts ask, a malformed field is dropped whole. */

function parsed<Value>(parse: (text: string) => Value, text: string | undefined): Value | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch (error) {
    if (error instanceof ParseError) return undefined;
    throw error;
  }
}

function countOf(item: unknown): number | null {
  return typeof item === 'number' && item >= 0 ? item : null;
}

function windowOf(parameters: Parameters): number | null {
  return (countOf(parameters.get('w') ?? parameters.get('window')) ?? 0) * 1000 || null;
}

function resetOf(item: unknown, sheet: Sheet): Draft {
  return typeof item === 'number' ? readReset(String(item), sheet.serverNowMs) : NO_RESET;
}

/** `100;w=60` up to draft 7, and `"name";q=100;w=60` since. */
function policyOf([item, parameters]: List[number]): Draft {
  const unit: BareItem = parameters.get('qu') ?? 'requests';
  const policy = { unit: String(unit), windowMs: windowOf(parameters) };
  if (typeof item === 'number') return { ...policy, limit: countOf(item) };
  return { ...policy, name: String(item), limit: countOf(parameters.get('q')) };
}

/** `100, 100;w=60, 5000;w=3600`: the live limit, then the policies. */
export function readLimitList(text: string, policies: Draft[]): Draft {
  const [live, ...rest] = parsed(parseList, text)?.map(policyOf) ?? [];
  // Bare numbers are what two limiters leave when each sets the header.
  if (live === undefined || rest.some((policy) => policy.windowMs === null)) return {};
  policies.push(...rest);
  return { limit: live.limit, ...(live.windowMs && { windowMs: live.windowMs }) };
}

/** Draft 7: `limit=100, remaining=40, reset=20`. */
function readDictionary(text: string, sheet: Sheet): void {
  const fields = parsed(parseDictionary, text);
  const [limit, remaining, reset] = ['limit', 'remaining', 'reset'].map((key) => fields?.get(key)?.[0]);
  if ([limit, remaining, reset].some((item) => item !== undefined && countOf(item) === null)) return;
  Object.assign(sheet.draft('ietf'), { limit: countOf(limit), remaining: countOf(remaining) }, resetOf(reset, sheet));
}

function partitionOf(parameters: Parameters): Draft {
  const key = parameters.get('pk');
  if (key === undefined) return {};
  return { partition: key instanceof ArrayBuffer ? Buffer.from(key).toString('base64') : String(key) };
}

/** Drafts 8 to 11: `"name";r=40;t=20`. Draft 12 renames these to `a` and `w`. */
function readNamedCounters(text: string, sheet: Sheet): Draft[] {
  const counters = (parsed(parseList, text) ?? []).map(([name, parameters]) => ({
    name: String(name),
    remaining: countOf(parameters.get('r') ?? parameters.get('a')),
    ...resetOf(parameters.get('t') ?? parameters.get('w'), sheet),
    ...partitionOf(parameters),
  }));
  return counters.some((counter) => counter.remaining === null) ? [] : counters;
}

export function readIetfFields(sheet: Sheet): void {
  const { ratelimit: text = '', 'ratelimit-policy': policyText } = sheet.headers;
  const policies = new Set(parsed(parseList, policyText)?.map(policyOf));
  if (/^\s*[a-z]+=/.test(text)) readDictionary(text, sheet);
  else {
    for (const [index, counter] of readNamedCounters(text, sheet).entries()) {
      const policy = [...policies].find(({ name }) => name === counter.name);
      if (policy) policies.delete(policy);
      Object.assign(sheet.draft(`ietf/${index}`), policy, counter);
    }
  }
  sheet.policies.push(...policies);
}
