import type { Ledger } from '../journal/ledger.js';
import type { Report, SettledRow, StepCounts } from './report.js';

const MAX_SETTLED_LISTED = 5000;

/** How the rows stand at each step. A row that has not come to a step is not counted for it. */
export function countSteps(ledger: Ledger): StepCounts[] {
  const counts = ledger.stepNames.map((name) => ({ name, ok: 0, passedOver: 0, pending: 0, failed: 0, unknown: 0 }));
  if (counts.length === 0) return counts;
  const byName = new Map(counts.map((one) => [one.name, one]));
  for (const row of ledger.layout) {
    for (const entry of ledger.steps.hasAny(row) ? ledger.steps.of(row) : []) {
      const step = byName.get(ledger.steps.nameOf(entry));
      const outcome = ledger.steps.isPassedOver(entry) ? 'passedOver' : ledger.outcomeOf(entry);
      if (step && outcome !== 'skipped' && outcome !== 'invalid') step[outcome] += 1;
    }
  }
  return counts;
}

export function findSettled(ledger: Ledger): Report['settled'] {
  const listed: SettledRow[] = [];
  const by = { user: 0, verify: 0 };
  ledger.layout.forEach((entry, index) => {
    const settlement = ledger.settlementOf(entry);
    if (!settlement) return;
    by[settlement.by] += 1;
    if (listed.length === MAX_SETTLED_LISTED) return;
    const at = new Date(settlement.atMs).toISOString();
    listed.push({ row: ledger.rowNumberAt(index), outcome: ledger.outcomeOf(entry), by: settlement.by, at });
  });
  const total = by.user + by.verify;
  return { total, byUser: by.user, byVerify: by.verify, omitted: total - listed.length, listed };
}
