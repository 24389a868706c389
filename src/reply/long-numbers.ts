/** From here on, doubles hold only some of the whole numbers: at first every second one. */
const FIRST_LONG = 2 ** 53;
/** In JSON and in a JSONPath alike. Strings and names are matched so that the digits in them are passed over. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|[a-z_\x80-\uffff][\w\x80-\uffff]*|(\d[\d.e+-]*)/gi;

/**
 * The texts with a stand-in for each number that a double may round. A double holds the stand-ins exactly, and they
 * compare as the numbers do.
 */
export function withRankedNumbers(texts: readonly string[]): string[] {
  const sizes = new Set<bigint>();
  for (const text of texts) {
    for (const [, digits] of text.matchAll(TOKEN)) {
      const size = longSizeOf(digits);
      if (size !== undefined) sizes.add(size);
    }
  }
  const inOrder = [...sizes].sort((one, other) => (one < other ? -1 : 1));
  const standIns = new Map<bigint | undefined, string>(
    inOrder.map((size, rank) => [size, String(FIRST_LONG + 2 * rank)]),
  );
  return texts.map((text) =>
    text.replace(TOKEN, (token, digits: string | undefined) => standIns.get(longSizeOf(digits)) ?? token),
  );
}

/** `digits` is a number without its sign. */
function longSizeOf(digits: string | undefined): bigint | undefined {
  const rounded = Number(digits);
  if (digits === undefined || !Number.isFinite(rounded) || rounded < FIRST_LONG) return undefined;
  return BigInt(/^\d+$/.test(digits) ? digits : rounded);
}
