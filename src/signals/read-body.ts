import { isSuccess, type Reply } from '../exchange.js';
import { quotaOf } from './read-quotas.js';
import type { Quota } from './signals.js';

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
  | 'key-in-use';

/** Error codes, in lower case. */
const CODES: ReadonlyArray<readonly [RegExp, Complaint]> = [
  // OpenAI: https://platform.openai.com/docs/guides/error-codes. Anthropic: https://platform.claude.com/docs/en/api/errors
  [/^(insufficient_(quota|credits?)|credit_balance_exhausted|billing_(error|hard_limit_reached))$/, 'balance'],
  [/^\w*_(spend|usage)_limit_(exceeded|reached)$/, 'balance'],
  // Google's reason, Salesforce's errorCode and HubSpot's policyName.
  [/^(daily_?limit_?exceeded|request_limit_exceeded|daily)$/, 'cap'],
  // Stripe: https://docs.stripe.com/error-codes
  [/^lock_timeout$/, 'contention'],
  [/^(card_error|card_declined|invalid_request_error|insufficient_funds)$/, 'declined'],
  [/^idempotency_key_in_use$/, 'key-in-use'],
  // Stripe, Slack, Notion, Google, AWS, and the GraphQL APIs of GitHub and Shopify.
  [/^((user)?rate_?limit(ed|_?exceeded|_error)?|throttl(ed|ing|ingexception)|too_?many_?requests)$/, 'limit'],
];

/** Words in a message mean something only under the statuses that refuse. */
const PHRASES: ReadonlyArray<readonly [RegExp, Complaint, readonly number[]]> = [
  [/credit balance is too low/, 'balance', [400, 403, 429]],
  [/insufficient (credits?|quota)|out of credits?|exceeded your current quota/, 'balance', [403, 429]],
  [/\b(daily|monthly) (\w+ ){0,2}(limit|quota|cap)\b/, 'cap', [403, 429]],
  [/rate.?limit|secondary rate|too many requests|throttled/, 'limit', [403]],
  [/idempoten/, 'key-in-use', [409]],
];
/** A 409 may also be about a key that came with another request, which no wait cures. */
const KEY_MISUSED = /different|mismatch|another (payload|body)/;

const CODE_KEYS = new Set(['code', 'type', 'reason', 'error', 'errorcode', 'error_code', 'policyname']);
const NESTING_KEYS = new Set(['error', 'errors', 'details', 'extensions']);
const MESSAGE_KEYS = new Set(['message', 'title', 'detail', 'error', 'errors', 'error_description', 'msg']);
const DEEPEST_NESTING = 5;

/** Errors are short. A longer body is content, and is not parsed. */
const LONGEST_ERROR_BYTES = 16_384;
const LONGEST_PLAIN_MESSAGE = 1000;
/** Shopify puts its cost report last. */
const COST_REPORT_BYTES = 600;
const SUCCESS_MAY_COMPLAIN = /"errors?"\s*:\s*(?:[{"]|\[\s*\{)/;

export interface BodySigns {
  readonly complaints: ReadonlySet<Complaint>;
  readonly quota: Quota | undefined;
}

const SILENT: BodySigns = { complaints: new Set(), quota: undefined };

interface Wording {
  readonly codes: string[];
  readonly messages: string[];
}

function collect(value: unknown, key: string, wording: Wording, depth: number): void {
  if (typeof value === 'string') {
    if (CODE_KEYS.has(key)) wording.codes.push(value.toLowerCase());
    if (MESSAGE_KEYS.has(key)) wording.messages.push(value.toLowerCase());
  } else if (typeof value === 'object' && value !== null && depth < DEEPEST_NESTING && NESTING_KEYS.has(key)) {
    for (const [inner, child] of Object.entries(value)) {
      collect(child, Array.isArray(value) ? key : inner.toLowerCase(), wording, depth + 1);
    }
  }
}

/** In a success, only an error that comes in place of any result is a refusal. The rest is content. */
function errorsOfSuccess(json: unknown): unknown {
  if (typeof json !== 'object' || json === null) return undefined;
  const { data, id, error, errors } = json as Record<string, unknown>;
  const hasData =
    typeof data === 'object' ? Object.values(data ?? {}).some((part) => part !== null) : data !== undefined;
  return hasData || id !== undefined ? undefined : { error, errors };
}

function wordingOf(text: string, status: number): Wording {
  const wording: Wording = { codes: [], messages: [] };
  try {
    const json: unknown = JSON.parse(text);
    collect(isSuccess(status) ? errorsOfSuccess(json) : json, 'error', wording, 0);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    if (text.length <= LONGEST_PLAIN_MESSAGE) wording.messages.push(text.toLowerCase());
  }
  return wording;
}

function complaintsIn(text: string, status: number): Set<Complaint> {
  const { codes, messages } = wordingOf(text, status);
  const said = [...codes, ...messages].join('\n');
  const complaints = new Set([
    ...CODES.filter(([code]) => codes.some((given) => code.test(given))).map(([, complaint]) => complaint),
    ...PHRASES.filter(([phrase, , under]) => under.includes(status) && phrase.test(said)).map(([, found]) => found),
  ]);
  if (KEY_MISUSED.test(said)) complaints.delete('key-in-use');
  return complaints;
}

/** https://shopify.dev/docs/api/admin-graphql#rate-limits */
function costReportIn(text: string): Quota | undefined {
  const report = /"throttleStatus"\s*:\s*\{[^}]*\}/.exec(text)?.[0];
  if (report === undefined) return undefined;
  const [limit, remaining, fillCount] = ['maximumAvailable', 'currentlyAvailable', 'restoreRate'].map((key) => {
    const digits = new RegExp(String.raw`"${key}"\s*:\s*(\d{1,15}(?:\.\d+)?)`).exec(report)?.[1];
    return digits === undefined ? null : Number(digits);
  });
  return remaining === null ? undefined : quotaOf({ unit: 'points', limit, remaining, fillCount, intervalMs: 1000 });
}

export function readBody({ status, body }: Reply): BodySigns {
  const isShort = body.length <= LONGEST_ERROR_BYTES;
  const text = body.toString('latin1', isShort ? 0 : body.length - COST_REPORT_BYTES);
  const quota = text.includes('"throttleStatus"') ? costReportIn(text) : undefined;
  const mayComplain = isShort && text !== '' && (status >= 400 || SUCCESS_MAY_COMPLAIN.test(text));
  if (!mayComplain && !quota) return SILENT;
  return { complaints: mayComplain ? complaintsIn(text, status) : SILENT.complaints, quota };
}
