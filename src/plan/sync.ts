import { RatebatchError } from '../errors.js';
import { WORDS } from '../journal/fingerprints.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount } from '../text/units.js';
import type { Match } from './match.js';
import type { RowIndex } from './row-index.js';
import { NONE, WordIndex } from './word-index.js';

/** `--sync` needs each row to be a `set` with an id of its own. Returns the rows by id. */
export function checkSyncable(rowIndex: RowIndex, prepared: PreparedRows): WordIndex {
  const { fingerprints, rowCount, firstOtherThanSet } = rowIndex;
  const refuse = (message: string): never => {
    throw new RatebatchError(`${message} Nothing was sent.`, { code: 'not-syncable', option: 'sync' });
  };
  if (firstOtherThanSet !== undefined) {
    const { method, effect } = prepared.preparedAt(firstOtherThanSet).request;
    refuse(
      `--sync sends a row again whenever it changes, so its request must be harmless twice. The ${method} of row ` +
        `${prepared.rowNumberAt(firstOtherThanSet)} has the effect "${effect}". If it only sets values, say so with --effect set.`,
    );
  }
  const byId = new WordIndex(fingerprints, WORDS.exactId, rowCount);
  for (let row = 0; row < rowCount; row++) {
    if (!fingerprints.has(row, WORDS.exactId)) {
      if (rowIndex.faults.has(row)) continue;
      refuse(`--sync knows a row by its id, and row ${prepared.rowNumberAt(row)} has none. Give --id, and fill it in.`);
    }
    const twin = byId.find(fingerprints, row);
    if (twin !== NONE) {
      refuse(
        `--sync knows a row by its id, and rows ${prepared.rowNumberAt(twin)} and ${prepared.rowNumberAt(row)} both have ` +
          `"${plainText(prepared.shownAt(row).id ?? '')}". Remove one, or make --id tell them apart.`,
      );
    }
    byId.add(row);
  }
  return byId;
}

/** How the file differs from the last export that has results. */
export function describeSync({ ledger, known, entries }: Match, byId: WordIndex, rowIndex: RowIndex): string[] {
  const before = ledger.resultsLayout ?? ledger.layout;
  if (before.length === 0) return [];
  const isListed = new Uint8Array(ledger.entryCount);
  let ownCount = 0;
  let unchangedCount = 0;
  entries.forEach((entry, row) => {
    if (entry !== NONE) isListed[entry] = 1;
    if (rowIndex.isForeign(row)) return;
    ownCount += 1;
    if (entry !== NONE && ledger.outcomeOf(entry) === 'ok') unchangedCount += 1;
  });
  const hasGone = (entry: number): boolean =>
    !isListed[entry] && !ledger.isForeign(entry) && known.has(entry, WORDS.exactId) && byId.find(known, entry) === NONE;
  const goneCount = before.filter(hasGone).length;
  const gone =
    goneCount > 0 ? ` ${counted(goneCount, 'row has', 'rows have')} gone from the file; nothing is deleted.` : '';
  const toSend = formatCount(ownCount - unchangedCount);
  return [
    `--sync: ${counted(unchangedCount, 'row')} unchanged and passed over, ${toSend} new, changed or not yet ok.${gone}`,
  ];
}
