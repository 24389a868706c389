import { isRead, isSuccess } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Answer } from '../journal/records.js';
import { type JudgeOptions, RULE_CODE, ruleFault } from './judge.js';
import { REDIRECTED_CODE } from './redirects.js';

export interface Rejudged {
  /** Rows that the new rules have failed. This invocation does not send them. */
  readonly spared: ReadonlySet<number>;
  /** `ok` rows whose bodies were not kept, so that the rules could not be applied. */
  readonly unjudgedCount: number;
}

/** Applies `--fail-if` and `--accept` to the stored replies, if they are not what those were judged by. */
export function rejudge(
  journal: Journal,
  methodOf: (row: number) => string,
  options: JudgeOptions,
  atMs: number,
): Rejudged {
  const { ledger } = journal;
  const rules = JSON.stringify([options.failIf.map(({ source }) => source), [...options.accept].sort()]);
  const spared = new Set<number>();
  let unjudgedCount = 0;
  if (rules === ledger.rules) return { spared, unjudgedCount };

  for (const [row, entry] of ledger.layout.entries()) {
    if (ledger.placeOf(entry) === 0) continue;
    const { outcome, error: before, reply, pages } = journal.standingOf(entry);
    if (!reply) continue;
    const byStatus = before?.code === `http-${reply.status}` || before?.code === REDIRECTED_CODE;
    if (outcome !== 'ok' && before?.code !== RULE_CODE && !(byStatus && options.accept.has(reply.status))) continue;
    const replies = [...Array.from(pages ? journal.pagesOf(entry) : [], (page) => page.reply), reply];
    if (replies.some((one) => one.truncated || one.savedTo !== undefined)) {
      if (outcome === 'ok' && options.failIf.length > 0) unjudgedCount += 1;
      if (!byStatus) continue;
    }
    const error = replies.map((one) => ruleFault(one, options)).find(Boolean);
    if (Boolean(error) === Boolean(before)) continue;
    const applied = (error && !isRead(methodOf(row)) && isSuccess(reply.status)) || undefined;
    const answer: Answer = { entries: [entry], outcome: error ? 'failed' : 'ok', error, reply, pages, applied };
    journal.append({ type: 'answers', atMs, answers: [answer] });
    if (error) spared.add(entry);
  }
  journal.append({ type: 'rules', rules });
  return { spared, unjudgedCount };
}
