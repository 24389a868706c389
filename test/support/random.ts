import { createHash } from 'node:crypto';

/** A seeded source of numbers in [0, 1): xorshift, started from a hash so that near seeds share nothing. */
export function seeded(seed: number | string) {
  let state = createHash('sha256').update(String(seed)).digest().readUInt32LE(0) || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  return Object.assign(next, {
    between: (low: number, high: number) => low + next() * (high - low),
    int: (low: number, high: number) => low + Math.floor(next() * (high - low + 1)),
    chance: (share: number) => next() < share,
    pick: <T>(items: readonly T[]) => items[Math.floor(next() * items.length)],
  });
}
