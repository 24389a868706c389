import { RatebatchError } from '../errors.js';
import type { Ledger } from '../journal/ledger.js';
import type { JournalRecord } from '../journal/records.js';
import type { Variable } from '../request/prepared-row.js';
import { digest } from '../text/digest.js';
import { counted } from '../text/units.js';

/** 16 bits: a change goes unseen once in 65,536, and a guess at a value is matched by countless others. */
const DIGEST_LENGTH = 4;

export interface VariableCheck {
  readonly records: readonly JournalRecord[];
  readonly notes: readonly string[];
}

/** Compares each `{{env.NAME}}` with the value that it had. A change that alters what is asked for must be accepted. */
export function checkVariables(
  ledger: Ledger,
  salt: string,
  variables: readonly Variable[],
  accepted: boolean,
): VariableCheck {
  const digests: Record<string, string> = {};
  const notes: string[] = [];
  let requestsDiffer = false;
  for (const { name, value, isCredential } of variables) {
    const before = ledger.variables.get(name);
    const now = digest(`${salt} ${name} ${value}`).slice(0, DIGEST_LENGTH);
    if (now === before?.digest) continue;
    digests[name] = now;
    requestsDiffer ||= before !== undefined && !isCredential;
    const doneCount = before ? ledger.doneCount() : 0;
    if (!before || doneCount === 0) continue;
    const rows = counted(doneCount - before.doneBefore || doneCount, 'row');
    const news = `The variable ${name} has changed since the last run. ${rows} went under an earlier value`;
    if (!isCredential && !accepted) {
      throw new RatebatchError(
        `${news}. Nothing was sent. Put the value back; or pass --accept-changes to go on with the finished rows ` +
          'still finished; or --fresh to send every row anew.',
        { code: 'variable-changed' },
      );
    }
    notes.push(`${news}, and finished rows are not sent again. If they are meant to be, use --fresh.`);
  }
  if (Object.keys(digests).length === 0) return { records: [], notes };
  // The digests come last, so that after a kill the change is found again.
  return { records: [...(requestsDiffer ? keysRetired(ledger) : []), { type: 'variables', digests }], notes };
}

/** Under its old key, the server would take a write with the new value for the one that it has seen. */
function keysRetired(ledger: Ledger): JournalRecord[] {
  const kept: number[] = [];
  const renewed: number[] = [];
  for (const row of ledger.layout) {
    const entry = ledger.activeEntryOf(row);
    if (ledger.intentPlaceOf(entry) === 0 || ledger.outcomeOf(entry) === 'ok' || ledger.hasOpenPoll(entry)) continue;
    (ledger.mayHaveActed(entry) ? kept : renewed).push(entry);
  }
  const records = [
    { type: 'kept', entries: kept },
    { type: 'renew', entries: renewed },
  ] as const;
  return records.filter(({ entries }) => entries.length > 0);
}
