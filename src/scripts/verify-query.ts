import { withHeader } from '../exchange.js';
import { judge } from '../judge/judge.js';
import { replyPolicyOf } from '../judge/policy.js';
import { type Content, compileJsonPath } from '../reply/json-path.js';
import { nextLink } from '../reply/link-header.js';
import { bodyOf } from '../reply/reply-body.js';
import { isFault } from '../request/prepared-row.js';
import { mask } from '../secrets/mask.js';
import { digest } from '../text/digest.js';
import type { OpenRow } from './open-row.js';
import { hasNextPage, isBlankRecord } from './search-reply.js';
import type { Step } from './step.js';
import type { Script } from './task.js';

export interface Found {
  readonly kind: 'found';
  /** As JSON, and as it came. */
  readonly record: string;
  /** The query's address without its parameters. */
  readonly collection: string;
  readonly secrets: readonly string[];
}

/** What one query found. It is `unclear` if it failed, could not be read, or found none in a part of the results. */
export type QueryFinding =
  Found | { readonly kind: 'none' | 'several' } | { readonly kind: 'unclear'; readonly why: string };

const NOT_FOUND = 404;
const NO_STATUSES = new Set<number>();

/** Equal for rows whose queries are equal. Nothing if the row's query cannot be filled in. */
export function queryDigest(row: OpenRow, step: Step): string | undefined {
  const query = row.templatesOf(step).verify(row.picksToShow);
  if (isFault(query)) return undefined;
  const { shownOrigin, shownPath, body = '', secrets } = query.prepared.request;
  return digest(mask(JSON.stringify([step.name, shownOrigin, shownPath, body, query.found]), secrets)).slice(0, 16);
}

/** Asks the API for the record that a row's step would have made. */
export function* ask(
  row: OpenRow,
  step: Step,
  limits: { notBeforeMs?: number; maxAttempts?: number },
): Script<QueryFinding> {
  const query = yield* row.fill((picks) => row.templatesOf(step).verify(picks));
  if (isFault(query)) return unclear(`its query cannot be made: ${query.message}`);
  const hop = row.context.hops.aside(row.index, step, query.prepared);
  // The step's rules are for the replies to its write.
  const options = { ...step.options, accept: NO_STATUSES, failIf: [], picks: [], items: undefined, maxBodyBytes: 1 };
  const { timeoutMs, maxAttempts, keyLifetimeMs } = step.policy;
  const exchange = yield* step.fetchAfresh({
    ...hop,
    request: withHeader(hop.request, 'cache-control', 'no-cache'),
    policy: {
      ...replyPolicyOf(options),
      needs: 'json',
      timeoutMs,
      keyLifetimeMs,
      maxAttempts: limits.maxAttempts ?? maxAttempts,
    },
    notBeforeMs: limits.notBeforeMs,
  });
  const { reply, fault, request } = exchange;
  if (!fault && reply?.status === NOT_FOUND) return { kind: 'none' };
  const { error, warnings } = judge(hop, exchange, options);
  if (error || !reply) return unclear(`the query failed: ${error?.message}`);
  const body = bodyOf(reply);
  if (!body.document) return unclear("the query's reply is not whole JSON");
  const [record, ...more] = recordsIn(body, query.found);
  if (more.length > 0) return { kind: 'several' };
  if (record !== undefined) {
    if (isBlankRecord(record)) return unclear('the query finds a blank. Make --verify-found name whole records');
    return {
      kind: 'found',
      record,
      collection: request.origin + request.path.replace(/\?.*/s, ''),
      secrets: request.secrets,
    };
  }
  if (warnings?.length) return unclear("the query's reply holds errors");
  return hasNextPage(reply, body.document.value, nextLink(reply.headers.link) !== undefined)
    ? unclear('the query found none, but its reply has a next page. Narrow --verify-url, or ask for a longer page')
    : { kind: 'none' };
}

/** A list counts as its elements. A `null` is none, unless it may be a member of a record in a list. */
function recordsIn(content: Content, path: string): string[] {
  const entersList = /[[*]|\.\./.test(path);
  return compileJsonPath(path)
    .find(content)
    .flatMap((one) => (one.isList ? one.children : one.json === 'null' && !entersList ? [] : one))
    .map(({ json }) => json);
}

function unclear(why: string): QueryFinding {
  return { kind: 'unclear', why };
}
