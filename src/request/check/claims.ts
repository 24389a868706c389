import { FirstSeen } from '../first-seen.js';
import type { PreparedRow } from '../prepared-row.js';
import { RowFault } from '../row-fault.js';
import type { StepTemplate } from '../step-template.js';

/** What no two requests may share: an idempotency key, and a path to save to. A second claim is a `RowFault`. */
export class Claims {
  readonly #steps: readonly StepTemplate[];
  readonly #keys = new FirstSeen();
  readonly #paths = new FirstSeen();

  constructor(steps: readonly StepTemplate[]) {
    this.#steps = steps;
  }

  /** In the check, for what the cells alone give. */
  make(prepared: PreparedRow, rowNumber: number, stepIndex: number): void {
    this.#make(prepared, rowNumber, stepIndex, false);
  }

  /** As the row runs, for the rest. */
  makeWithPicks(prepared: PreparedRow, rowNumber: number, stepIndex: number): void {
    this.#make(prepared, rowNumber, stepIndex, true);
  }

  #make({ ownKey, savePath, request }: PreparedRow, rowNumber: number, stepIndex: number, hasPicks: boolean): void {
    const step = this.#steps[stepIndex];
    const claimant = (rowNumber - 1) * this.#steps.length + stepIndex + 1;
    if (ownKey !== undefined && step?.keyHasPicks === hasPicks) {
      const rival = this.#rival(this.#keys, `${request.origin} ${ownKey}`, claimant);
      const harm = 'so the server would drop one of them. Give each its own';
      if (rival) throw new RowFault('duplicate-key', `it has the same idempotency key as ${rival}, ${harm}.`);
    }
    if (savePath !== undefined && step?.save?.hasPicks === hasPicks) {
      const rival = this.#rival(this.#paths, step.save.keyOf(savePath), claimant);
      const fix = 'Add a column that tells them apart';
      if (rival) throw new RowFault('duplicate-save-path', `--save gives it the same path as ${rival}. ${fix}.`);
    }
  }

  #rival(seen: FirstSeen, text: string, claimant: number): string | undefined {
    const earlier = seen.claim(text, claimant);
    if (earlier === 0 || earlier === claimant) return undefined;
    const name = this.#steps[(earlier - 1) % this.#steps.length]?.name;
    return `${name ? `step "${name}" of ` : ''}row ${Math.ceil(earlier / this.#steps.length)}`;
  }
}
