import type { Journal, RowState } from '../journal/journal.js';
import { plainText } from '../text/plain-text.js';
import type { Cause, ProblemRow, Report, RowProblem } from './report.js';
import { WarningTally } from './warnings.js';

/** The most pressing first. */
const PROBLEM_OUTCOMES = ['unknown', 'failed', 'invalid', 'skipped'] as const;
const MAX_ROWS_PER_OUTCOME = 5000;
const MAX_WORDINGS_PER_KIND = 8;
const MAX_EXAMPLES = 5;
/** Longer than any wording, and so never one. */
const MIXED = '*'.repeat(200);

type CauseGroup = Cause & { rows: number; exampleRows: number[] };

/** The rows that are neither `ok` nor `pending`, one by one and grouped by cause. */
export function findProblems(journal: Journal): Pick<Report, 'causes' | 'problemRows' | 'unsettled'> {
  const { ledger } = journal;
  const kinds = new Map<string, Map<string, CauseGroup>>();
  const lists: Record<(typeof PROBLEM_OUTCOMES)[number], ProblemRow[]> = {
    unknown: [],
    failed: [],
    invalid: [],
    skipped: [],
  };
  const unsettled = new WarningTally();
  let total = 0;
  ledger.layout.forEach((entry, index) => {
    const outcome = ledger.outcomeOf(entry);
    if (outcome === 'ok' || outcome === 'pending') return;
    const state = journal.stateOf(entry);
    const row = ledger.rowNumberAt(index);
    if (outcome === 'unknown' && state.unsettled) unsettled.add('unsettled', plainText(state.unsettled, 500), row);
    const group = groupFor(kinds, state);
    total += 1;
    group.rows += 1;
    if (group.exampleRows.length < MAX_EXAMPLES) group.exampleRows.push(row);
    if (lists[outcome].length >= MAX_ROWS_PER_OUTCOME) return;
    const url = state.url === undefined ? null : plainText(state.url);
    lists[outcome].push({ row, ...problemOf(state), attempts: state.attempts, url });
  });
  const groups = [...kinds.values()].flatMap((wordings) => [...wordings.values()]);
  groups.sort((one, other) => other.rows - one.rows);
  const listed = PROBLEM_OUTCOMES.flatMap((outcome) => lists[outcome]);
  return {
    causes: PROBLEM_OUTCOMES.flatMap((outcome) => groups.filter((group) => group.outcome === outcome)),
    problemRows: { total, omitted: total - listed.length, listed },
    unsettled: unsettled.list().map(({ code: _, ...reason }) => reason),
  };
}

function problemOf({ outcome, reply, error }: RowState): RowProblem {
  const message = plainText(error?.message ?? '');
  return { outcome, status: reply?.status ?? null, code: error?.code ?? outcome, message };
}

function groupFor(kinds: Map<string, Map<string, CauseGroup>>, state: RowState): CauseGroup {
  const applied = state.applied === true;
  const kind = `${state.outcome} ${state.reply?.status} ${state.error?.code} ${applied} ${state.step}`;
  const wordings = kinds.get(kind) ?? new Map<string, CauseGroup>();
  kinds.set(kind, wordings);
  const wording = wordingOf(state.error?.message ?? '');
  const key = wordings.has(wording) || wordings.size < MAX_WORDINGS_PER_KIND ? wording : MIXED;
  const group = wordings.get(key) ?? {
    ...problemOf(state),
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
