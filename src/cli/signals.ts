import { EXIT } from './exit-codes.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
type Signal = (typeof SIGNALS)[number];

/** Under npm or npx, one Ctrl-C arrives twice: from the terminal, and passed on by the parent. */
const ECHO_MS = 30;

export interface SignalWatch {
  /** Set once a signal has come. */
  exitCode(): number | undefined;
  close(): void;
}

/** The first signal drains, and a second leaves at once. Not a second hangup: a closing terminal and its shell each send one. */
export function watchSignals(on: { drain(signal: Signal): void; beforeLeaving?(): void }): SignalWatch {
  let first: { readonly signal: Signal; readonly atMs: number } | undefined;
  const handle = (signal: Signal): void => {
    if (!first) {
      first = { signal, atMs: performance.now() };
      on.drain(signal);
    } else if (signal !== 'SIGHUP' && performance.now() - first.atMs > ECHO_MS) {
      on.beforeLeaving?.();
      process.exit(EXIT[signal]);
    }
  };
  for (const signal of SIGNALS) process.on(signal, handle);
  return {
    exitCode: () => first && EXIT[first.signal],
    close() {
      for (const signal of SIGNALS) process.off(signal, handle);
    },
  };
}
