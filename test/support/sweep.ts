/** How many seeds a sweep plays: a few under `npm test`, and all of them under `npm run test:soak`. */
export function sweepSize(quick: number, full: number) {
  return process.env.RATEBATCH_SOAK ? full : quick;
}
