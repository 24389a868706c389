import { isSuccess, type Reply } from '../exchange.js';
import type { BodyError } from '../reply/body-error.js';
import { bodyOf } from '../reply/reply-body.js';
import { quotaOf } from './read-quotas.js';
import type { Quota } from './signals.js';
import { readNumber } from './values.js';

/** What an error in a body can say. */
export type Complaint =
  /** Too many requests. */
  | 'limit'
  /** An allowance for the day or the month is spent. */
  | 'cap'
  /** The account has no money. */
  | 'balance'
  /** Another request holds the same object. */
  | 'contention'
  /** A payment that this row asked for was turned down. The caller's own account is fine. */
  | 'declined'
  | 'key-in-use'
  /** The key came with another request, which no wait cures. */
  | 'key-misused'
  | 'secondary-limit';

/** Each is tried on the error's codes and messages, in lower case and one to a line, under the statuses beside it. */
const WORDINGS: ReadonlyArray<readonly [Complaint, RegExp, statuses?: readonly number[]]> = [
  // OpenAI: https://platform.openai.com/docs/guides/error-codes. Anthropic: https://platform.claude.com/docs/en/api/errors
  ['balance', /^(insufficient_(quota|credits?)|credit_balance_exhausted|billing_(error|hard_limit_reached))$/m],
  ['balance', /^\w*_(spend|usage)_limit_(exceeded|reached)$|credit balance is too low|reached .*api usage limits/m],
  ['balance', /insufficient (credits?|quota)|out of credits?|exceeded your current quota/, [403, 429]],
  // Google's reasons, Salesforce's errorCode and HubSpot's policyName.
  ['cap', /^(daily_?limit_?exceeded|request_limit_exceeded|over_daily_limit|daily)$/m],
  ['cap', /\b(daily|monthly) (\w+ ){0,2}(limit|quota|cap)\b/, [403, 429]],
  ['cap', /^youtube\.quota$/m],
  // Stripe, Slack, Notion, Google, AWS, and the GraphQL APIs of GitHub and Shopify.
  ['limit', /^(user)?rate_?limit(ed|_?exceeded|_?reached|_error)?$|^(quotaexceeded|over_query_limit|slowdown)$/m],
  ['limit', /^(\S*#)?(\w*throttl(ed|ing)|too_?many_?requests|provisionedthroughputexceeded)(exception)?(:\S*)?$/m],
  // Meta's codes for an app, a user, a page and a custom limit.
  ['limit', /^meta (4|17|32|613)$/m],
  ['limit', /(rate|request).?limit\w* (\w+ ){0,2}(exceeded|reached|hit)\b|(exceeded|reached|hit)\b.{0,30}rate.?limit/],
  ['limit', /too many requests|\b(rate.?limited|throttled|rate exceeded)\b/],
  ['limit', /rate.?limit/, [403]],
  // Stripe: https://docs.stripe.com/error-codes. Salesforce has the second.
  ['contention', /^(lock_timeout|unable_to_lock_row)$/m],
  ['declined', /^(card_error|card_declined|invalid_request_error|insufficient_funds)$/m],
  ['key-in-use', /idempoten/, [409]],
  ['key-misused', /different|mismatch|another (payload|body)/, [409]],
  ['secondary-limit', /secondary rate/],
];

const TELLING_KEYS =
  /^(errors?|(error_?|status)?code|(error_?)?(message|type)|__type|reason|domain|policyname|status|title|detail|error_description|msg)$/;
const NESTING_KEYS = /^(errors?|details|extensions)$/;
const DEEPEST_NESTING = 5;
/** Errors are short. A longer body is content, and is not searched. */
const LONGEST_ERROR = 16_384;
const LONGEST_PLAIN_MESSAGE = 1000;
/** Shopify puts its cost report last. */
const COST_REPORT_LENGTH = 600;

export interface BodySigns {
  readonly complaints: ReadonlySet<Complaint>;
  /** Google's `RetryInfo.retryDelay`, or Discord's `retry_after`. */
  readonly waitMs: number | null;
  readonly quota: Quota | undefined;
}

const NO_COMPLAINTS: ReadonlySet<Complaint> = new Set();

/** In a success, only `error` is searched. The rest is content. */
export function readBody(reply: Reply, error: BodyError | undefined): BodySigns {
  const { status, headers } = reply;
  const { text, document } = bodyOf(reply);
  const quota = costReportIn(text.slice(-COST_REPORT_LENGTH));
  // Any other success has done its work, whatever it goes on to say.
  const mayComplain = status === 200 ? error !== undefined : status >= 400 && text.length <= LONGEST_ERROR;
  if (!mayComplain) return { complaints: NO_COMPLAINTS, waitMs: null, quota };

  const account = isSuccess(status) ? error?.account : (document?.value ?? text);
  const isMeta = 'x-app-usage' in headers || /"(OAuthException|fbtrace_id)"/.test(text);
  const metaCode = isMeta ? `meta ${document?.descend(['error', 'code'])?.text}` : '';
  const said = [...linesOf(account), metaCode, headers['x-amzn-errortype'] ?? ''].join('\n').toLowerCase();
  const found = WORDINGS.filter(([, wording, statuses]) => statuses?.includes(status) !== false && wording.test(said));
  const seconds = /"retry(?:Delay|_after)"\s*:\s*"?(\d{1,7}(?:\.\d+)?)s?["\s,}]/.exec(text)?.[1];
  const waitMs = seconds === undefined ? null : Number(seconds) * 1000;
  return { complaints: new Set(found.map(([complaint]) => complaint)), waitMs, quota };
}

/** The codes and messages in a JSON value, in XML, or in a short text. */
function linesOf(account: unknown): string[] {
  if (typeof account !== 'string') return linesUnder('error', account, 0);
  const elements = [...account.matchAll(/<(?:\w+:)?(?:code|message|faultcode|faultstring)>([^<]*)/gi)];
  return [...elements.map(([, content = '']) => content), account.length <= LONGEST_PLAIN_MESSAGE ? account : ''];
}

function linesUnder(key: string, value: unknown, depth: number): string[] {
  if (typeof value !== 'object' || value === null) {
    return TELLING_KEYS.test(key) ? [String(value).slice(0, LONGEST_PLAIN_MESSAGE)] : [];
  }
  if (depth === DEEPEST_NESTING || !NESTING_KEYS.test(key)) return [];
  return Object.entries(value).flatMap(([name, inner]) =>
    linesUnder(Array.isArray(value) ? key : name.toLowerCase(), inner, depth + 1),
  );
}

/** https://shopify.dev/docs/api/admin-graphql#rate-limits */
function costReportIn(text: string): Quota | undefined {
  if (!text.includes('"throttleStatus"')) return undefined;
  const keys = ['maximumAvailable', 'currentlyAvailable', 'restoreRate', 'requestedQueryCost'];
  const [limit, remaining, fillCount, required] = keys.map((key) =>
    readNumber(new RegExp(String.raw`"${key}"\s*:\s*([\d.]+)`).exec(text)?.[1]),
  );
  if (remaining === null) return undefined;
  return quotaOf({ unit: 'points', limit, remaining, fillCount, intervalMs: 1000, required: required ?? undefined });
}
