import type { Journal } from '../journal/journal.js';
import type { Answer, IntentRecord } from '../journal/records.js';
import { KEY_CHANGED } from '../scripts/doubts.js';
import { type Hop, mayRepeat } from '../scripts/task.js';
import type { RowIndex } from './row-index.js';

/** Decides which writes that may have happened go again, and in what company. */
export class Repeats {
  /** For the rows that would go but for a change since their first try. */
  readonly answers: Answer[] = [];
  readonly #byIntent = new Map<IntentRecord, number[] | undefined>();

  constructor(
    readonly rowIndex: RowIndex,
    readonly journal: Journal,
    /** What some rows would send. */
    readonly firstHop: (rows: readonly number[]) => Hop,
    readonly resendUnknown: boolean,
  ) {}

  /** The rows that go together with this one, if it goes. */
  of(row: number, entry: number): number[] | undefined {
    const { ledger } = this.journal;
    const intent = ledger.doubtOf(entry)?.intent;
    if (!intent) return this.resendUnknown && !ledger.isKept(entry) ? [row] : undefined;
    if (!this.#byIntent.has(intent)) this.#byIntent.set(intent, this.#decide(intent, entry));
    return this.#byIntent.get(intent);
  }

  #decide(intent: IntentRecord, entry: number): number[] | undefined {
    const { journal, rowIndex, resendUnknown } = this;
    const { ledger } = journal;
    const inDoubt = intent.entries.filter((member) => ledger.doubtOf(member)?.intent === intent);
    const rows = inDoubt.filter((member) => ledger.isInLayout(member)).map((member) => ledger.rowIndexOf(member));
    const valid = rows.filter((row) => !rowIndex.faults.has(row));
    const hop = this.firstHop(valid);
    if (!resendUnknown && (!mayRepeat(hop) || ledger.isApplied(entry))) return undefined;

    const isAsSent = !inDoubt.some((member) => ledger.isKept(member));
    const isWhole = valid.length === intent.entries.length;
    // The rest of its pack has ended, so no repeat could be recognised. The user's word alone packs it anew.
    const isRemainder = valid.length === inDoubt.length && !isWhole;
    const needsNoKey = hop.request.effect !== 'create' || (resendUnknown && (isRemainder || intent.effect === 'set'));
    if (isAsSent && (needsNoKey || (isWhole && hop.keyTag === intent.keyTag))) return valid;
    // Its own result says why it is in doubt, and nothing has changed that could be put back.
    if (isAsSent && isRemainder && journal.stateOf(entry).reply) return undefined;
    for (const member of inDoubt) {
      const { reply } = journal.stateOf(member);
      this.answers.push({ entries: [member], outcome: 'unknown', error: KEY_CHANGED, reply });
    }
    return undefined;
  }
}
