import type { Draft, Sheet } from './sheet.js';
import { readIetfFields, readLimitList } from './structured.js';
import { NO_RESET, readNumber, readReset, resetAfter } from './values.js';

export type HeaderReader = (value: string, sheet: Sheet) => void;

/** A pattern of header names, and what makes the reader of each name that matches. */
type Dialect = readonly [header: RegExp, readerOf: (match: RegExpExecArray) => HeaderReader | undefined];

const PERIOD_MS = new Map([
  ['second', 1000],
  ['minute', 60_000],
  ['min', 60_000],
  ['hour', 3_600_000],
  ['hourly', 3_600_000],
  ['day', 86_400_000],
  ['daily', 86_400_000],
  ['month', 30 * 86_400_000],
  ['monthly', 30 * 86_400_000],
  ['year', 365 * 86_400_000],
]);

type FieldReader = (value: string, draft: Draft, sheet: Sheet) => void;

const readLimit: FieldReader = (value, draft, sheet) => {
  const limit = readNumber(value);
  Object.assign(draft, limit === null ? readLimitList(value, sheet.policies) : { limit });
};
const readCount =
  (field: 'remaining' | 'used' | 'fillCount'): FieldReader =>
  (value, draft) => {
    // Docker Hub adds the window here too.
    draft[field] = readNumber(value.replace(/;\s*w=\d+$/, ''));
  };
const readResetField: FieldReader = (value, draft, sheet) => {
  if (draft.resetMs == null) Object.assign(draft, readReset(value, sheet.serverNowMs));
};
const readResetIn =
  (unitMs: number): FieldReader =>
  (value, draft) => {
    const count = readNumber(value);
    if (count !== null) Object.assign(draft, resetAfter(count * unitMs));
  };
const readInterval =
  (unitMs: number): FieldReader =>
  (value, draft) => {
    draft.intervalMs = (readNumber(value) ?? 0) * unitMs;
  };

/** The words that name a field. The longer of two that begin alike comes first. */
const FIELDS: ReadonlyArray<readonly [string, FieldReader]> = [
  ['remaining', readCount('remaining')],
  ['reset-after', readResetIn(1000)],
  ['reset-ms', readResetIn(1)],
  ['reset', readResetField],
  ['used', readCount('used')],
  ['observed', readCount('used')],
  ['interval-milliseconds', readInterval(1)],
  ['interval-seconds', readInterval(1000)],
  ['window', readInterval(1000)],
  ['fillrate', readCount('fillCount')],
  ['limit', readLimit],
  ['max', readLimit],
];

/** `PREFIX-ratelimit-WORDS`, where the words hold a field and perhaps a unit and a period, in any order. */
function commonPattern([, prefix = '', suffix = '']: RegExpExecArray): HeaderReader | undefined {
  const [field, read = readLimit] = FIELDS.find(([word]) => `${suffix}-`.includes(`-${word}-`)) ?? [];
  const words = (field ? suffix.replace(`-${field}`, '') : suffix).split('-').filter(Boolean);
  const windowMs = words.map((word) => PERIOD_MS.get(word)).find(Boolean);
  const rest = words.filter((word) => !PERIOD_MS.has(word) && word !== 'per').join('-');
  // With no field it is a limit, as in `X-Rate-Limit` and `X-HubSpot-RateLimit-Daily`, unless it says something else.
  if (field === undefined && rest !== '') return undefined;
  const isUnit = /tokens|points|complexity|credits/.test(rest);
  const traits: Draft = {
    unit: isUnit ? rest : 'requests',
    name: isUnit || rest === 'requests' ? '' : rest,
    // OpenAI and Anthropic, and those who copy them, count down to a full bucket.
    refills: /^requests$|tokens/.test(rest) && windowMs === undefined,
    ...(windowMs && { windowMs }),
  };
  const family = `${prefix}/${words.join('-')}`;
  return (value, sheet) => read(value, Object.assign(sheet.draft(family), traits), sheet);
}

/** `32/40`, or a list like `api-usage=18/5000; per-app-api-usage=17/250(appName=loader)`. */
function usedOverLimit(traits: Draft): HeaderReader {
  return (value, sheet) => {
    for (const [, name = '', used, limit] of value.matchAll(/(?:^|[;,])\s*(?:([\w-]+)=)?(\d+)\/(\d+)(?![\d.])/g)) {
      Object.assign(sheet.draft(`used/${name}`), traits, { name, used: readNumber(used), limit: readNumber(limit) });
    }
  };
}

function zendeskEndpoint([, name = '']: RegExpExecArray): HeaderReader {
  return (value, sheet) => {
    const part = (key: string): string | undefined => new RegExp(`\\b${key}=([^;]*)`).exec(value)?.[1];
    const resets = part('resets');
    const reset = resets === undefined ? NO_RESET : readReset(resets, sheet.serverNowMs);
    const counts = { limit: readNumber(part('total')), remaining: readNumber(part('remaining')) };
    Object.assign(sheet.draft(name), { name }, counts, reset);
  };
}

/** `{"call_count":28,"total_time":25,"total_cputime":25}`: percentages of a rolling hour, of which the highest binds. */
const readMetaUsage: HeaderReader = (value, sheet) => {
  const shares = [...value.matchAll(/(?<="(?:call_count|total_\w*time)"\s*:\s*)\d{1,4}\b/g)].map(Number);
  const usage = { unit: 'percent', limit: 100, used: Math.max(...shares), windowMs: PERIOD_MS.get('hour') };
  if (shares.length > 0) Object.assign(sheet.draft('meta'), usage);
};

const readResource: HeaderReader = (value, sheet) => {
  sheet.resource = value;
};

/** The first row that matches a header's name reads it. */
const DIALECTS: readonly Dialect[] = [
  // The two fields refer to each other, so one reads both: https://github.com/ietf-wg-httpapi/ratelimit-headers
  [/^ratelimit$/, () => (_value, sheet) => readIetfFields(sheet)],
  [/^ratelimit-policy$/, () => (_value, sheet) => sheet.headers.ratelimit ?? readIetfFields(sheet)],
  // GitHub's resource and Discord's bucket: https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api
  [/^x-ratelimit-(?:resource|bucket)$/, () => readResource],
  // Sent, but not enforced: https://developers.hubspot.com/docs/api/usage-details
  [/^x-hubspot-ratelimit-secondly/, () => undefined],
  // https://shopify.dev/docs/api/admin-rest/usage/rate-limits
  [/^x-[a-z-]+-api-call-limit$/, () => usedOverLimit({ refills: true })],
  // https://developer.salesforce.com/docs/atlas.en-us.api_rest.meta/api_rest/headers_api_usage.htm
  [/^sforce-limit-info$/, () => usedOverLimit({})],
  // https://developers.facebook.com/docs/graph-api/overview/rate-limiting
  [/^x-app-usage$/, () => readMetaUsage],
  // https://developer.zendesk.com/api-reference/introduction/rate-limits
  [/^zendesk-ratelimit-(.+)$/, zendeskEndpoint],
  // The early IETF drafts, and GitHub, GitLab, OpenAI, Anthropic, Discord, Reddit, X, Okta, Kong, Envoy and others.
  [/^((?:[a-z0-9]+-)*?rate-?limit)((?:[-_][a-z0-9]+)*)$/, commonPattern],
];

/** A server could invent a new header name for each reply. */
const MOST_NAMES_REMEMBERED = 2000;
const LONGEST_NAME = 100;
const readers = new Map<string, HeaderReader | null>();

function findReader(name: string): HeaderReader | null {
  for (const [header, readerOf] of DIALECTS) {
    const match = header.exec(name);
    if (match) return readerOf(match) ?? null;
  }
  return null;
}

/** How to read the header of this name, or null if it says nothing about quotas. */
export function readerFor(name: string): HeaderReader | null {
  let reader = readers.get(name);
  if (reader !== undefined) return reader;
  if (name.length > LONGEST_NAME) return null;
  reader = findReader(name);
  if (readers.size < MOST_NAMES_REMEMBERED) readers.set(name, reader);
  return reader;
}
