import type { Draft, Sheet } from './sheet.js';
import { readIetfFields, readLimitList } from './structured.js';
import { NO_RESET, readNumber, readReset, resetAfter } from './values.js';

export type HeaderReader = (value: string, sheet: Sheet) => void;

interface Dialect {
  readonly header: RegExp;
  readonly source: string;
  /** Called once for each header name that matches. */
  readonly reader: (match: RegExpExecArray) => HeaderReader | undefined;
}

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
const readRemaining: FieldReader = (value, draft) => {
  // Docker Hub adds the window here too.
  draft.remaining = readNumber(value.replace(/;\s*w=\d+$/, ''));
};
const readUsed: FieldReader = (value, draft) => {
  draft.used = readNumber(value);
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
const readFillRate: FieldReader = (value, draft) => {
  draft.fillCount = readNumber(value);
};

/** The words that name a field. The longer of two that begin alike comes first. */
const FIELDS: ReadonlyArray<readonly [string, FieldReader]> = [
  ['remaining', readRemaining],
  ['reset-after', readResetIn(1000)],
  ['reset-ms', readResetIn(1)],
  ['reset', readResetField],
  ['used', readUsed],
  ['observed', readUsed],
  ['interval-milliseconds', readInterval(1)],
  ['interval-seconds', readInterval(1000)],
  ['window', readInterval(1000)],
  ['fillrate', readFillRate],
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
  const shares = [...value.matchAll(/"(?:call_count|total_\w*time)"\s*:\s*(\d{1,4})\b/g)].map(([, share]) =>
    Number(share),
  );
  if (shares.length > 0)
    Object.assign(sheet.draft('meta'), {
      unit: 'percent',
      limit: 100,
      used: Math.max(...shares),
      windowMs: PERIOD_MS.get('hour'),
    });
};

const readResource: HeaderReader = (value, sheet) => {
  sheet.resource = value;
};

/** The first row that matches a header's name reads it. */
const DIALECTS: readonly Dialect[] = [
  {
    // The two fields refer to each other, so the first to be met reads both.
    header: /^ratelimit(-policy)?$/,
    source: 'https://github.com/ietf-wg-httpapi/ratelimit-headers',
    reader: ([, isPolicy]) => {
      return (_value, sheet) => {
        if (!isPolicy || sheet.headers.ratelimit === undefined) readIetfFields(sheet);
      };
    },
  },
  {
    // GitHub's resource and Discord's bucket.
    header: /^x-ratelimit-(?:resource|bucket)$/,
    source: 'https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api',
    reader: () => readResource,
  },
  {
    // Sent, but not enforced.
    header: /^x-hubspot-ratelimit-secondly/,
    source: 'https://developers.hubspot.com/docs/api/usage-details',
    reader: () => undefined,
  },
  {
    header: /^x-[a-z-]+-api-call-limit$/,
    source: 'https://shopify.dev/docs/api/admin-rest/usage/rate-limits',
    reader: () => usedOverLimit({ refills: true }),
  },
  {
    header: /^sforce-limit-info$/,
    source: 'https://developer.salesforce.com/docs/atlas.en-us.api_rest.meta/api_rest/headers_api_usage.htm',
    reader: () => usedOverLimit({}),
  },
  {
    header: /^x-app-usage$/,
    source: 'https://developers.facebook.com/docs/graph-api/overview/rate-limiting',
    reader: () => readMetaUsage,
  },
  {
    header: /^zendesk-ratelimit-(.+)$/,
    source: 'https://developer.zendesk.com/api-reference/introduction/rate-limits',
    reader: zendeskEndpoint,
  },
  {
    // The early IETF drafts, and GitHub, GitLab, OpenAI, Anthropic, Discord, Reddit, X, Okta, Kong, Envoy and others.
    header: /^((?:[a-z0-9]+-)*?rate-?limit)((?:[-_][a-z0-9]+)*)$/,
    source: 'https://github.com/ietf-wg-httpapi/ratelimit-headers/tree/draft-ietf-httpapi-ratelimit-headers-06',
    reader: commonPattern,
  },
];

/** A server could invent a new header name for each reply. */
const MOST_NAMES_REMEMBERED = 2000;
const LONGEST_NAME = 100;
const readers = new Map<string, HeaderReader | null>();

function findReader(name: string): HeaderReader | null {
  for (const { header, reader } of DIALECTS) {
    const match = header.exec(name);
    if (match) return reader(match) ?? null;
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
