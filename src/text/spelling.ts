/** The known word that the fewest edits reach, unless they change more than `share` of it. A swap is one edit. */
export function nearest(typed: string, known: readonly string[], share = 1 / 2): string | undefined {
  const wanted = letters(typed);
  const ranked = known.map((word) => ({ word, edits: editsBetween(wanted, letters(word)) }));
  return ranked
    .sort((one, other) => one.edits - other.edits)
    .find(({ word, edits }) => edits <= Math.max(letters(word).length, wanted.length) * share)?.word;
}

/** Case and punctuation are no difference. */
function letters(word: string): string {
  return word
    .slice(0, 100)
    .toLowerCase()
    .replace(/[\s_.-]/g, '');
}

function editsBetween(from: string, to: string): number {
  const edits: number[][] = [];
  const at = (row: number, column: number): number =>
    row < 0 || column < 0 ? Math.max(row, column) + 1 : (edits[row]?.[column] ?? 0);
  for (let row = 0; row < from.length; row++) {
    const line: number[] = [];
    edits.push(line);
    for (let column = 0; column < to.length; column++) {
      const isSwap = from[row] === to[column - 1] && from[row - 1] === to[column];
      const replaced = at(row - 1, column - 1) + (from[row] === to[column] ? 0 : 1);
      const addedOrDropped = Math.min(at(row - 1, column), at(row, column - 1)) + 1;
      line.push(Math.min(replaced, addedOrDropped, isSwap ? at(row - 2, column - 2) + 1 : replaced));
    }
  }
  return at(from.length - 1, to.length - 1);
}
