import type { Journal, RowState } from '../journal/journal.js';
import { plainText } from '../text/plain-text.js';
import type { Cause, Problem, ProblemRow, Report } from './report.js';

/** The most pressing first. */
const PROBLEM_OUTCOMES = ['unknown', 'failed', 'invalid', 'skipped'] as const;
const MAX_ROWS_PER_OUTCOME = 5000;
const MAX_WORDINGS_PER_KIND = 8;
const MAX_EXAMPLES = 5;
/** Longer than any wording, and so never one. */
const MIXED = '*'.repeat(200);

type Group = Cause & { rows: number; exampleRows: number[] };

/** The rows that are neither `ok` nor `pending`, one by one and grouped by cause. */
export function findProblems(journal: Journal): Pick<Report, 'causes' | 'problemRows'> {
  const { ledger } = journal;
  const kinds = new Map<string, Map<string, Group>>();
  const lists: Record<(typeof PROBLEM_OUTCOMES)[number], ProblemRow[]> = {
    unknown: [],
    failed: [],
    invalid: [],
    skipped: [],
  };
  let total = 0;
  ledger.layout.forEach((entry, index) => {
    const outcome = ledger.outcomeOf(entry);
    if (outcome === 'ok' || outcome === 'pending') return;
    const standing = journal.stateOf(entry);
    const row = index + 1;
    const group = groupFor(kinds, standing);
    total += 1;
    group.rows += 1;
    if (group.exampleRows.length < MAX_EXAMPLES) group.exampleRows.push(row);
    if (lists[outcome].length >= MAX_ROWS_PER_OUTCOME) return;
    const url = standing.url === undefined ? null : plainText(standing.url);
    lists[outcome].push({ row, ...problemOf(standing), attempts: standing.attempts, url });
  });
  const groups = [...kinds.values()].flatMap((wordings) => [...wordings.values()]);
  groups.sort((one, other) => other.rows - one.rows);
  const listed = PROBLEM_OUTCOMES.flatMap((outcome) => lists[outcome]);
  return {
    causes: PROBLEM_OUTCOMES.flatMap((outcome) => groups.filter((group) => group.outcome === outcome)),
    problemRows: { total, omitted: total - listed.length, listed },
  };
}

function problemOf({ outcome, reply, error }: RowState): Problem {
  const message = plainText(error?.message ?? '');
  return { outcome, status: reply?.status ?? null, code: error?.code ?? outcome, message };
}

function groupFor(kinds: Map<string, Map<string, Group>>, standing: RowState): Group {
  const applied = standing.applied === true;
  const kind = `${standing.outcome} ${standing.reply?.status} ${standing.error?.code} ${applied}`;
  const wordings = kinds.get(kind) ?? new Map<string, Group>();
  kinds.set(kind, wordings);
  const wording = wordingOf(standing.error?.message ?? '');
  const key = wordings.has(wording) || wordings.size < MAX_WORDINGS_PER_KIND ? wording : MIXED;
  const group = wordings.get(key) ?? {
    ...problemOf(standing),
    rows: 0,
    exampleRows: [],
    applied,
    mixed: key === MIXED,
  };
  wordings.set(key, group);
  return group;
}

/** A message without the ids, amounts and addresses that make each row's own. */
function wordingOf(message: string): string {
  return message
    .slice(0, 400)
    .replace(/[\w.@+-]+/g, (word) => (/[\d@]/.test(word) ? '#' : word))
    .slice(0, 120);
}
