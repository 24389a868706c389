import { Column } from '../collections/column.js';
import type { Journal } from '../journal/journal.js';
import type { Answer, StoredReply } from '../journal/records.js';
import { saysSomething } from '../reply/body-error.js';
import { REPLY_WARNINGS } from '../reply/warnings.js';
import { plainText } from '../text/plain-text.js';
import type { ErrorBodies, Report } from './report.js';
import { WarningTally } from './warnings.js';

type Body = Readonly<Record<string, unknown>>;

const MESSAGES: Readonly<Record<string, string>> = {
  ...REPLY_WARNINGS,
  'turned-html': 'The reply is HTML, though its host has answered in JSON',
  accepted: 'The request was accepted (202), and not seen to be done. --poll waits for that',
};
const CODES = Object.keys(MESSAGES);
const bitOf = (code: string): number => 1 << CODES.indexOf(code);
const [ERRORS, HTML, ACCEPTED] = [bitOf('errors-in-body'), bitOf('turned-html'), bitOf('accepted')];
const MASKED = 1 << CODES.length;

/** How APIs say "no" under a 200, and the `--fail-if` rule for each way. */
const SIGNS: readonly { readonly rule: string; readonly shows: (body: Body) => boolean }[] = [
  { rule: '$.ok==false', shows: (body) => body.ok === false },
  { rule: '$.success==false', shows: (body) => body.success === false },
  { rule: '$.status==error', shows: (body) => body.status === 'error' },
  { rule: '$.errors', shows: (body) => saysSomething(body.errors) },
  { rule: '$.error', shows: (body) => saysSomething(body.error) },
];

/** Notes what is remarkable in each entry's reply as it goes by, so that the report need not read the others again. */
export class ReplyMarks {
  readonly #marks = new Column(Uint32Array);

  take(answers: readonly Answer[], hostSpeaksJson: boolean): void {
    for (const { outcome, reply, warnings, entries } of answers) {
      let marks = reply?.masked ? MASKED : 0;
      if (outcome === 'ok' && reply) marks |= marksOf(reply, hostSpeaksJson);
      if (outcome === 'ok' && warnings) for (const warning of warnings) marks |= bitOf(codeOf(warning));
      for (const entry of entries) this.#marks.set(entry, marks);
    }
  }

  report(journal: Journal): Pick<Report, 'warnings' | 'errorBodies' | 'acceptedRows' | 'maskedRows'> {
    const { ledger } = journal;
    const tally = new WarningTally();
    const errorBodies = new Map<string, ErrorBodies & { rows: number }>();
    const counts = { acceptedRows: 0, maskedRows: 0 };
    const visit = (entry: number, marks: number, row: number): void => {
      for (const code of CODES.filter((one) => marks & bitOf(one))) {
        tally.add(code, MESSAGES[code] ?? code, row, () => detailOf(journal.stateOf(entry).warnings, code));
      }
      const json = marks & ERRORS ? journal.stateOf(entry).reply?.json : undefined;
      const rule = json?.startsWith('{') && ruleFor(JSON.parse(json));
      if (!rule) return;
      const group = errorBodies.get(rule) ?? {
        rule,
        rows: 0,
        exampleRow: row,
        exampleBody: plainText(json ?? '', 160),
      };
      group.rows += 1;
      errorBodies.set(rule, group);
    };
    ledger.layout.forEach((rowEntry, index) => {
      let all = 0;
      for (const entry of ledger.steps.hasAny(rowEntry) ? ledger.steps.of(rowEntry) : [rowEntry]) {
        // A later step may be the one that waits for what an earlier one submitted.
        const isLast = entry === ledger.activeEntryOf(rowEntry) && ledger.outcomeOf(rowEntry) === 'ok';
        const marks = this.#marks.get(entry) & (isLast ? ~0 : ~ACCEPTED);
        if (marks & ~MASKED) visit(entry, marks, ledger.rowNumberAt(index));
        all |= marks;
      }
      if (all & ACCEPTED) counts.acceptedRows += 1;
      if (all & MASKED) counts.maskedRows += 1;
    });
    const byRows = [...errorBodies.values()].sort((one, other) => other.rows - one.rows);
    return { errorBodies: byRows, warnings: tally.list(), ...counts };
  }
}

function marksOf({ status, text }: StoredReply, hostSpeaksJson: boolean): number {
  const isHtml = text !== undefined && /^\s*<(!doctype html|html|head|body|h1|title)\b/i.test(text.slice(0, 200));
  return (status === 202 ? ACCEPTED : 0) | (isHtml && hostSpeaksJson ? HTML : 0);
}

function codeOf(warning: string): string {
  return warning.split(':', 1).join();
}

function detailOf(warnings: readonly string[] | undefined, code: string): string | undefined {
  const detail = warnings?.find((warning) => codeOf(warning) === code)?.slice(code.length + 1);
  return detail && plainText(detail, 160);
}

function ruleFor(body: Body): string | undefined {
  return SIGNS.find(({ shows }) => shows(body))?.rule;
}
