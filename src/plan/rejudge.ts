import type { Journal } from '../journal/journal.js';
import type { Answer } from '../journal/records.js';
import { type JudgeOptions, RULE_CODE, ruleFault, tookChange } from '../judge/judge.js';
import { REDIRECTED_CODE } from '../scripts/redirects.js';
import { counted } from '../text/units.js';

export interface Rejudged {
  /** Rows that the new rules have failed. This invocation does not send them. */
  readonly spared: ReadonlySet<number>;
  /** What the user should know of it. */
  readonly notes: readonly string[];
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
  let clearedCount = 0;
  if (rules === ledger.rules) return { spared, notes: [] };

  for (const [row, entry] of ledger.layout.entries()) {
    if (ledger.placeOf(entry) === 0) continue;
    const { outcome, error: before, reply, pages } = journal.stateOf(entry);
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
    const applied = (error && tookChange(methodOf(row), reply)) || undefined;
    const answer: Answer = { entries: [entry], outcome: error ? 'failed' : 'ok', error, reply, pages, applied };
    journal.append({ type: 'answers', atMs, answers: [answer] });
    if (error) spared.add(entry);
    else clearedCount += 1;
  }
  journal.append({ type: 'rules', rules });
  const notes = [
    clearedCount > 0 &&
      `--fail-if or --accept has changed, and by the stored replies ${counted(clearedCount, 'more row is', 'more rows are')} now ok.`,
    unjudgedCount > 0 &&
      `--fail-if could not be applied to ${counted(unjudgedCount, 'row')} whose reply was not kept whole.`,
  ];
  return { spared, notes: notes.filter((note) => note !== false) };
}
