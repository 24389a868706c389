import { requestDigest } from '../exchange.js';
import type { Ledger } from '../journal/ledger.js';
import type { StatedLimits } from '../pacing/pacer.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { digest } from '../text/digest.js';
import type { RowIndex } from './row-index.js';
import { BUNDLED, READY, type Selection } from './select.js';

const MAX_PACK_BYTES = 16 * 2 ** 20;

/** `--dedupe`. Equal reads become one task. Returns the entries whose equal is `ok` already, by that one's entry. */
export function bundleEqualReads(
  selection: Selection,
  rowIndex: RowIndex,
  prepared: PreparedRows,
  ledger: Ledger,
): Map<number, number[]> {
  const firstRows = new Map<string, number>();
  const answered = new Map<number, number[]>();
  const keyOf = (row: number): string | undefined => {
    // A read in a group has its place among changes, and may well see something else.
    if (rowIndex.isGrouped(row) || rowIndex.faults.has(row)) return undefined;
    const { request } = prepared.preparedAt(row);
    if (request.effect !== 'read' || request.upload) return undefined;
    const key = request.body === undefined ? requestDigest(request) : digest(requestDigest(request) + request.body);
    return Buffer.from(key, 'hex').toString('latin1', 0, 16);
  };
  ledger.layout.forEach((entry, row) => {
    const key = ledger.outcomeOf(entry) === 'ok' && selection.count > 0 ? keyOf(row) : undefined;
    if (key !== undefined) firstRows.set(key, row);
  });
  selection.states.forEach((state, row) => {
    const key = state === READY && !isUnderWay(ledger, row) ? keyOf(row) : undefined;
    if (key === undefined) return;
    const first = firstRows.get(key);
    if (first === undefined) firstRows.set(key, row);
    else if (selection.states[first] === READY) join(selection, first, row);
    else {
      selection.states[row] = BUNDLED;
      const twin = ledger.layout[first] ?? 0;
      const entries = answered.get(twin) ?? [];
      entries.push(ledger.layout[row] ?? 0);
      answered.set(twin, entries);
    }
  });
  return answered;
}

/** `--batch`. Rows that differ only in their bodies are packed, up to `size` and to what the stated limits can hold. */
export function bundlePacks(
  selection: Selection,
  rowIndex: RowIndex,
  prepared: PreparedRows,
  ledger: Ledger,
  { size, statedFor }: { readonly size: number; readonly statedFor: (origin: string) => StatedLimits },
): void {
  const open = new Map<string, { lead: number; rows: number; cost: number; tokens: number; bytes: number }>();
  selection.states.forEach((state, row) => {
    // A row of a group waits its turn alone.
    if (state !== READY || rowIndex.isGrouped(row) || isUnderWay(ledger, row)) return;
    const { request, cost = 0, tokens } = prepared.preparedAt(row);
    const key = `${rowIndex.laneOf(row).index} ${requestDigest(request)}`;
    const alone = { lead: row, rows: 1, cost, tokens, bytes: request.body?.length ?? 0 };
    const pack = open.get(key);
    const grown = pack && {
      lead: pack.lead,
      rows: pack.rows + 1,
      cost: pack.cost + cost,
      tokens: pack.tokens + tokens,
      bytes: pack.bytes + alone.bytes,
    };
    const { limits, tokenLimits } = statedFor(request.origin);
    const fits =
      grown &&
      grown.rows <= size &&
      grown.bytes <= MAX_PACK_BYTES &&
      limits.every(({ count }) => grown.cost <= count) &&
      tokenLimits.every(({ count }) => grown.tokens <= count);
    open.set(key, fits ? grown : alone);
    if (!fits) return;
    join(selection, grown.lead, row);
    rowIndex.weigh(grown.lead, grown.cost || rowIndex.costOf(grown.lead), grown.tokens);
  });
}

/** A row that is in doubt or being polled keeps the company that it has. */
function isUnderWay(ledger: Ledger, row: number): boolean {
  const entry = ledger.layout[row] ?? 0;
  return ledger.isDoubtful(entry) || ledger.hasOpenPoll(entry);
}

function join({ bundles, states }: Selection, lead: number, row: number): void {
  const rows = bundles.get(lead) ?? [lead];
  rows.push(row);
  bundles.set(lead, rows);
  states[row] = BUNDLED;
}
