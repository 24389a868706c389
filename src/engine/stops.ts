import type { Stop } from '../journal/records.js';
import { counted } from '../text/units.js';

// Reasons to stop every host, each with its cause and the way on.

export function tooManyFailures(count: number): Stop {
  return {
    reason: 'max-failures',
    message: `Stopped after ${counted(count, 'failure')} (--max-failures). Mend the cause, then resume.`,
  };
}

export function diskFailed(words: string): Stop {
  return {
    reason: 'disk',
    message: `Stopped, because the disk cannot be written to: ${words}. Make room, then resume.`,
  };
}

export const INPUT_CHANGED: Stop = {
  reason: 'input-changed',
  message: 'Stopped, because the input file changed during the run. Finish editing it, then resume.',
};
