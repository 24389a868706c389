import type { StoredLimit } from '../journal/records.js';
import type { Limit } from './report.js';

const MAX_LIMITS = 200;

/** The share of a quota that is left, or Infinity if that is not known. */
export function shareLeft({ remaining, limit }: StoredLimit): number {
  return remaining === null || !limit ? Number.POSITIVE_INFINITY : Math.min(1, Math.max(0, remaining / limit));
}

/** Each limit that the samples have shown, as it was last understood. */
export class LimitsSeen {
  readonly #limits = new Map<string, Limit>();

  take(views: readonly StoredLimit[]): void {
    const taken = new Set<string>();
    for (const { remaining, resetMs: _, ...view } of views) {
      // A window that is estimated drifts, so it tells limits apart only where they stand side by side.
      const name = JSON.stringify([view.host, view.name, view.unit, view.basis]);
      const key = taken.has(name) ? `${name}${view.windowMs}` : name;
      taken.add(name);
      const before = this.#limits.get(key);
      if (!before && this.#limits.size >= MAX_LIMITS) continue;
      const lows = [before?.lowestRemaining ?? null, remaining].filter((count) => count !== null);
      this.#limits.set(key, { ...view, lowestRemaining: lows.length > 0 ? Math.min(...lows) : null });
    }
  }

  list(): Limit[] {
    return [...this.#limits.values()];
  }
}
