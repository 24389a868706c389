import { Fingerprints, type IdFacts, WORDS } from '../journal/fingerprints.js';
import { Fingerprinter } from '../request/fingerprint.js';

const MONTH = '(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}';
/** The ids that a spreadsheet takes for a date or a number, and so writes its own way. `007` is seen to apart. */
const FRAGILE_ID = new RegExp(
  [
    String.raw`^\d*[^a-z\d][^a-z]*$`, // +4412, 12.50, 3/4
    String.raw`\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?!\d)`, // 1/5/2024 9:30 AM, berlin-2024-01-05
    String.raw`^(\d\d?[- .]+)?${MONTH}[-\d ,.]*$`, // SEPT2, 2-Sep
    String.raw`^\d{15}0+$`, // Only 15 digits are kept.
    String.raw`^(true|false|\d[\d.,]*e[+-]?\d+)$`,
  ].join('|'),
  'i',
);

export function idFactsOf(
  id: string,
  { idDigest, requestDigest, otherCellsWord }: Omit<IdFacts, 'isFragile'>,
): IdFacts {
  return { idDigest, isFragile: FRAGILE_ID.test(id), requestDigest, otherCellsWord };
}

/** Those of `entries` whose row has this id. The journal alone tells, so the file may have changed since. */
export function entriesWithId(id: string, known: Fingerprints, entries: readonly number[]): number[] {
  const identity = new Fingerprinter(new Set()).of({ request: [], id, keys: [], cells: [] }, undefined);
  const wanted = new Fingerprints();
  wanted.set(0, identity.fingerprint, idFactsOf(id, identity));
  return entries.filter((entry) => {
    // Format 1 kept only the loose one.
    const words = known.has(entry, WORDS.exactId) ? WORDS.exactId : WORDS.looseId;
    return known.has(entry, words) && known.agree(entry, wanted, 0, words);
  });
}
