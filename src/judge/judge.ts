import { type Fault, isSuccess, type Reply, type Request } from '../exchange.js';
import type { Answer, StoredReply } from '../journal/records.js';
import type { Exchange } from '../scripts/task.js';
import type { Content } from './json-path.js';
import type { ReplyOptions } from './policy.js';
import { bodyOf } from './reply-body.js';
import { jsonWords, statusFault } from './server-words.js';
import { contentOf, storeReply } from './stored-reply.js';

export const RULE_CODE = 'fail-if';

/** Whose answer is wanted, and what they sent first. A `Hop` will do. */
export interface Asker {
  readonly entries: readonly number[];
  readonly request: Pick<Request, 'method' | 'effect'>;
}

export function isWanted(status: number, { accept }: Pick<ReplyOptions, 'accept'>): boolean {
  return isSuccess(status) || status === 304 || accept.has(status);
}

/** The first `--fail-if` that holds. */
export function ruleFault(
  content: Content,
  secrets: readonly string[],
  { failIf }: Pick<ReplyOptions, 'failIf'>,
): Fault | undefined {
  const rule = failIf.find((one) => one.holds(content));
  if (!rule) return undefined;
  const words = content.document ? jsonWords(content.document, secrets) : '';
  return { code: RULE_CODE, message: `--fail-if ${rule.source} holds${words && `: ${words}`}` };
}

/** The same for a reply of an earlier invocation. A body that was cut cannot be judged, and passes. */
export function storedRuleFault(stored: StoredReply, options: Pick<ReplyOptions, 'failIf'>): Fault | undefined {
  return options.failIf.length === 0 ? undefined : ruleFault(contentOf(stored), [], options);
}

/** The outcome of the rows that an exchange answers. Rules see the reply as it came. */
export function judge({ entries, request }: Asker, exchange: Exchange, options: ReplyOptions): Answer {
  const { assessment, doubtful, applied, finalUrl } = exchange;
  const stored = exchange.reply && storeReply(exchange.reply, exchange.request.secrets, options);
  const reply = stored && finalUrl !== undefined ? { ...stored, finalUrl } : stored;
  const error = exchange.fault ?? (exchange.reply && replyFault(exchange.reply, exchange, options));
  // An earlier attempt, the one in doubt, is what removed it.
  const isGone = doubtful && !applied && request.method === 'DELETE' && !exchange.fault && reply?.status === 404;
  if (!error || isGone) return { entries, outcome: 'ok', reply, warnings: assessment?.warning && [assessment.warning] };
  if (request.effect === 'read') return { entries, outcome: 'failed', error, reply };

  const isTaken = applied ? error.code !== 'login-page' : !exchange.fault && assessment?.acted === 'done';
  // When the write is done and its result cannot be fetched, only the user's own rule can say that it failed.
  const isUnknown = doubtful || assessment?.acted === 'maybe' || (applied && error.code !== RULE_CODE);
  return { entries, outcome: isUnknown ? 'unknown' : 'failed', error, reply, applied: isTaken || undefined };
}

function replyFault(reply: Reply, { request, assessment }: Exchange, options: ReplyOptions): Fault | undefined {
  const { secrets } = request;
  const fault = assessment?.fault;
  if (fault && fault.code !== 'error-in-body') return fault;
  if (!isWanted(reply.status, options)) return statusFault(reply, secrets);
  return ruleFault(bodyOf(reply), secrets, options) ?? fault;
}
