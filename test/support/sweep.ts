import { it } from 'vitest';

/** How many seeds a sweep plays: a few under `npm test`, and all of them under `npm run test:soak`. */
export function sweepSize(quick: number, full: number) {
  return process.env.RATEBATCH_SOAK ? full : quick;
}

/** A case that takes many seconds, and so runs only under `npm run test:soak`. Its file must be a `.sweep.test.ts`. */
export const itInSoak = it.runIf(process.env.RATEBATCH_SOAK);
