import { setFlagsFromString } from 'node:v8';

/** From here on, a run is long enough to repay more compiling. */
const MANY_ROWS = 20_000;
/** From here on, the rows themselves take so much memory that a little speed is traded for it. */
const VERY_MANY_ROWS = 500_000;
/** V8 would let garbage reach three times what is live. */
const FOR_ANY_RUN = '--heap-growing-percent=50';
/** Optimising undici's parser, which is WebAssembly, takes 30 MB for a moment. */
const PLAIN_PARSER = '--no-wasm-tier-up --no-wasm-dynamic-tiering';
/** Garbage is collected when it fills this percentage of its room, which is some 35 MB however little is live. */
const EARLY_COLLECTION = '--incremental-marking-soft-trigger=50';
/** Node 20 optimises late, and inlines too few of a request's small calls. Later ones would refuse the first flag. */
const FOR_LONG_RUNS_ON_NODE_20 = '--interrupt-budget=30000 --max-inlined-bytecode-size-cumulative=2000';

/** Fits V8 to the sending of so many rows. Call it late, because a flag slows the loading of modules. */
export function tuneV8(rowCount: number): void {
  setFlagsFromString(FOR_ANY_RUN);
  if (rowCount < MANY_ROWS || rowCount >= VERY_MANY_ROWS) setFlagsFromString(PLAIN_PARSER);
  if (rowCount >= VERY_MANY_ROWS) setFlagsFromString(EARLY_COLLECTION);
  if (rowCount >= MANY_ROWS && process.versions.node.startsWith('20.')) setFlagsFromString(FOR_LONG_RUNS_ON_NODE_20);
}
