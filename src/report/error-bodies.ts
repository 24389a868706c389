import { Column } from '../collections/column.js';
import type { Journal } from '../journal/journal.js';
import type { Answer } from '../journal/records.js';
import { plainText } from '../text/plain-text.js';
import type { ErrorBodies } from './report.js';

type Body = Readonly<Record<string, unknown>>;

/** How APIs say "no" under a 200, and the `--fail-if` rule for each way. */
const SIGNS: readonly { readonly rule: string; readonly shows: (body: Body) => boolean }[] = [
  { rule: '$.ok==false', shows: (body) => body.ok === false },
  { rule: '$.success==false', shows: (body) => body.success === false },
  { rule: '$.status==error', shows: (body) => body.status === 'error' },
  { rule: '$.errors', shows: (body) => isFilled(body.errors) },
  { rule: '$.error', shows: (body) => isFilled(body.error) },
];
/** Spares nearly every healthy body from being parsed. */
const HINT = /"(?:errors?"\s*:\s*(?!\s|null|false|""|\[\]|\{\})|(?:ok|success)"\s*:\s*false|status"\s*:\s*"error")/;

/** Finds the `ok` rows whose replies look like errors. */
export class ErrorBodyFinder {
  /** The sign that each entry showed, counted from 1. */
  readonly #signs = new Column(Uint8Array);

  take(answers: readonly Answer[]): void {
    for (const { outcome, reply, entries } of answers) {
      const sign = outcome === 'ok' ? signOf(reply?.json) : 0;
      for (const entry of entries) this.#signs.set(entry, sign);
    }
  }

  list(journal: Journal): ErrorBodies[] {
    const found = new Map<string, ErrorBodies & { rows: number }>();
    journal.ledger.layout.forEach((entry, index) => {
      const sign = this.#signs.get(entry);
      const rule = sign > 0 && SIGNS[sign - 1]?.rule;
      if (!rule) return;
      const group = found.get(rule) ?? {
        rule,
        rows: 0,
        exampleRow: index + 1,
        exampleBody: plainText(journal.stateOf(entry).reply?.json ?? '', 160),
      };
      group.rows += 1;
      found.set(rule, group);
    });
    return [...found.values()].sort((one, other) => other.rows - one.rows);
  }
}

function signOf(json: string | undefined): number {
  if (!json?.startsWith('{') || !HINT.test(json)) return 0;
  const body: Body = JSON.parse(json);
  return SIGNS.findIndex(({ shows }) => shows(body)) + 1;
}

function isFilled(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}
