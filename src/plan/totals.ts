import type { Reply } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { JournalRecord, Stop, StoredReply, SumsRecord, Warning } from '../journal/records.js';
import { contentOf } from '../judge/stored-reply.js';
import type { Content, JsonPath } from '../reply/json-path.js';
import { bodyOf } from '../reply/reply-body.js';
import { type Decimal, formatDecimal, isAtLeast, parseDecimal, plus, times, ZERO } from '../text/decimal.js';
import { textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';

/** The `--sum` options of the job, or of one step. */
export interface Summing {
  readonly name?: string;
  readonly sum: readonly { readonly name: string; readonly path: JsonPath; readonly price: string }[];
}

/** Amounts are stored by what was added up and not by the sum's name, so that a name or a price can be corrected. */
function keyOf(step: string | undefined, { source }: JsonPath): string {
  return step === undefined ? source : `${step} ${source}`;
}

/** Nothing if the path finds no number. One may come in a string, as money often does. */
function amountIn(content: Content, path: JsonPath): Decimal | undefined {
  const amounts = path.find(content).flatMap(({ text }) => parseDecimal(textOfValue(text)) ?? []);
  return amounts.length === 0 ? undefined : amounts.reduce(plus);
}

/** Gives what a reply adds to the sums, for its attempt's record. */
export function measurerOf({ name, sum }: Summing): ((reply: Reply) => Record<string, string>) | undefined {
  if (sum.length === 0) return undefined;
  return (reply) => {
    const amounts: Record<string, string> = {};
    for (const { path } of sum) {
      const amount = amountIn(bodyOf(reply), path);
      if (amount) amounts[keyOf(name, path)] = formatDecimal(amount);
    }
    return amounts;
  };
}

/** The totals over all invocations. It must hear the journal from its first record. */
export class Totals {
  #terms: SumsRecord['terms'] = [];
  readonly #amounts = new Map<string, Decimal>();

  take(record: JournalRecord): void {
    if (record.type === 'sums') {
      this.#terms = record.terms;
      for (const [key, amount] of Object.entries(record.earlier)) this.#amounts.set(key, parseDecimal(amount) ?? ZERO);
    } else if (record.type === 'attempt' && record.amounts) {
      for (const [key, amount] of Object.entries(record.amounts)) {
        this.#amounts.set(key, plus(this.#amounts.get(key) ?? ZERO, parseDecimal(amount) ?? ZERO));
      }
    }
  }

  byName(): Map<string, Decimal> {
    const totals = new Map<string, Decimal>();
    for (const { name, key, price } of this.#terms) {
      const amount = times(this.#amounts.get(key) ?? ZERO, parseDecimal(price) ?? ZERO);
      totals.set(name, plus(totals.get(name) ?? ZERO, amount));
    }
    return totals;
  }

  /** For each path that no reply has had a number at, lest its 0 be taken for a total. */
  warnings(okRows: number): Warning[] {
    const blank = okRows === 0 ? [] : this.#terms.filter(({ key }) => !this.#amounts.has(key));
    return blank.map(({ name, key }) => {
      const message = `--sum ${plainText(name)} found no number at ${plainText(key)} in any reply`;
      return { code: 'blank-sum', message, rows: okRows, exampleRows: [] };
    });
  }

  /** The reason to begin no more rows, once a total has reached its `--stop-at`. */
  stopFor(caps: readonly { readonly name: string; readonly amount: string }[]): Stop | undefined {
    const totals = this.byName();
    for (const { name, amount } of caps) {
      const total = totals.get(name) ?? ZERO;
      if (!isAtLeast(total, parseDecimal(amount) ?? ZERO)) continue;
      const cause = `Stopped, because ${plainText(name)} has reached ${formatDecimal(total)} (--stop-at ${amount})`;
      return { reason: 'stop-at', message: `${cause}. To go on, resume with a higher --stop-at.` };
    }
    return undefined;
  }

  /** Records this invocation's sums, if they have changed. One that is new begins with the replies that are stored. */
  declare(journal: Journal, options: Summing & { readonly steps: readonly Summing[] }): void {
    const parts = options.steps.length > 0 ? options.steps : [options];
    const sums = parts.flatMap(({ name: step, sum }) =>
      sum.map((one) => ({ ...one, step, key: keyOf(step, one.path) })),
    );
    const terms = sums.map(({ name, key, price }) => ({ name, key, price }));
    if (JSON.stringify(terms) === JSON.stringify(this.#terms)) return;
    const added = new Map(
      sums.filter(({ key }) => !this.#terms.some((term) => term.key === key)).map((one) => [one.key, one]),
    );
    const earlier = new Map<string, Decimal>();
    for (const [entry, reply] of added.size > 0 ? storedReplies(journal) : []) {
      const { steps } = journal.ledger;
      const ownStep = steps.rowOf(entry) === undefined ? undefined : steps.nameOf(entry);
      for (const { key, step, path } of added.values()) {
        const amount = step === ownStep && amountIn(contentOf(reply), path);
        if (amount) earlier.set(key, plus(earlier.get(key) ?? ZERO, amount));
      }
    }
    const texts = [...earlier].map(([key, amount]) => [key, formatDecimal(amount)]);
    journal.append({ type: 'sums', terms, earlier: Object.fromEntries(texts) });
  }
}

/** Each reply that a request brought, once, with an entry that it was for. */
function* storedReplies(journal: Journal): Iterable<readonly [number, StoredReply]> {
  for (const record of journal.records()) {
    if (record.type === 'page') yield [record.entries[0] ?? 0, record.reply];
    if (record.type !== 'attempt') continue;
    for (const { entries, reply } of record.answers ?? []) if (reply) yield [entries[0] ?? 0, reply];
  }
}
