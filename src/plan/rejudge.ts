import type { Journal } from '../journal/journal.js';
import type { Answer, JournalRecord, StoredReply } from '../journal/records.js';
import { judgeStored, RULE_CODE } from '../judge/judge.js';
import { contentOf } from '../judge/stored-reply.js';
import { REDIRECTED_CODE } from '../scripts/redirects.js';
import type { StepOptions } from '../scripts/step.js';
import { counted } from '../text/units.js';

type Rules = Pick<StepOptions, 'failIf' | 'accept' | 'pages' | 'items' | 'poll' | 'until'>;

export interface RejudgeOptions extends Rules {
  readonly steps: readonly (Rules & { readonly name: string })[];
}

export interface Rejudging {
  /** They are made one at a time, since each holds a reply. The other members are whole once these have been taken. */
  readonly records: Iterable<JournalRecord>;
  /** Rows that the new rules have failed. This invocation does not send them. */
  readonly spared: ReadonlySet<number>;
  /** What the user should know of it. */
  notes(): string[];
}

/** The `--fail-if` rules in a `rules` record, as `rejudge` writes it for a job without steps. */
export function failIfOf({ rules, stepNames }: Journal['ledger']): string[] {
  return rules === undefined || stepNames.length > 0 ? [] : JSON.parse(rules)[0];
}

/**
 * Applies `--fail-if` and `--accept` to the stored replies, if they are not what those were judged by. The checks that
 * need no option are not made again, so a row that is `ok` stays so unless one of the user's rules says otherwise.
 */
export function rejudge(journal: Journal, options: RejudgeOptions, atMs: number): Rejudging {
  const { ledger } = journal;
  const rulesOf = ({ failIf, accept }: Rules): unknown => [failIf.map(({ source }) => source), [...accept].sort()];
  const rules = JSON.stringify(options.steps.length > 0 ? options.steps.map(rulesOf) : rulesOf(options));
  const spared = new Set<number>();
  let unjudgedCount = 0;
  let clearedCount = 0;

  const newAnswer = (entry: number, own: Rules): Answer | undefined => {
    // What settled a row was no reply to it, and a poll that is open has had no last one.
    if (ledger.placeOf(entry) === 0 || ledger.hasOpenPoll(entry)) return undefined;
    const { outcome, error: before, reply, pages, warnings, settled } = journal.stateOf(entry);
    if (!reply || settled?.by === 'verify') return undefined;
    const effect = ledger.intentPlaceOf(entry) > 0 ? 'create' : 'read';
    // A read that met a login page saved nothing, so it goes again.
    const mendable = [`http-${reply.status}`, REDIRECTED_CODE, 'error-in-body', effect !== 'read' && 'login-page'];
    const isAccepted = own.accept.has(reply.status) && mendable.includes(before?.code ?? '');
    if (outcome !== 'ok' && before?.code !== RULE_CODE && !isAccepted) return undefined;
    const wasFailed = outcome !== 'ok';
    if (wasFailed && !pages && !isLastReply(reply, own)) return undefined;
    const replies = [...Array.from(pages ? journal.pagesOf(entry) : [], (page) => page.reply), reply];
    if (replies.some((one) => one.truncated || one.savedTo !== undefined)) {
      if (outcome === 'ok' && own.failIf.length > 0) unjudgedCount += 1;
      if (!isAccepted) return undefined;
    }
    const { error, applied } =
      replies.map((one) => judgeStored(one, effect, own, wasFailed)).find((one) => one.error) ?? {};
    if (Boolean(error) === Boolean(before)) return undefined;
    return { entries: [entry], outcome: error ? 'failed' : 'ok', error, reply, pages, warnings, applied };
  };

  /** Of a row with steps, only the one that it stands at: the later ones have acted on what those before them said. */
  const answersFor = (row: number): Answer[] => {
    const entry = ledger.activeEntryOf(row);
    const step = entry === row ? undefined : options.steps.find(({ name }) => name === ledger.steps.nameOf(entry));
    const answer = entry === row || step ? newAnswer(entry, step ?? options) : undefined;
    if (!answer) return [];
    const endsRow = step !== undefined && step === options.steps.at(-1) && answer.outcome === 'ok';
    return endsRow ? [answer, { entries: [row], outcome: 'ok' }] : [answer];
  };

  function* records(): Iterable<JournalRecord> {
    if (rules === ledger.rules) return;
    for (const row of ledger.layout) {
      const answers = answersFor(row);
      if (answers.length === 0) continue;
      if (answers[0]?.outcome === 'ok') clearedCount += 1;
      else if (!ledger.isKept(row)) spared.add(row);
      yield { type: 'answers', atMs, answers };
    }
    yield { type: 'rules', rules };
  }
  const notes = (): string[] =>
    [
      clearedCount > 0 &&
        `--fail-if or --accept has changed, and by the stored replies ${counted(clearedCount, 'more row is', 'more rows are')} now ok.`,
      unjudgedCount > 0 &&
        `--fail-if could not be applied to ${counted(unjudgedCount, 'row')} whose reply was not kept whole.`,
    ].filter((note) => note !== false);
  return { records: records(), spared, notes };
}

/** Whether a row would have ended with this reply, had it not failed there. A list or a job may have had more to come. */
function isLastReply(reply: StoredReply, { pages, items, poll, until }: Rules): boolean {
  if (pages || items) return false;
  return !poll || (reply.finalUrl !== undefined && reply.status !== 202 && until?.holds(contentOf(reply)) !== false);
}
