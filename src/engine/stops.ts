import type { Fault } from '../exchange.js';
import type { Stop } from '../journal/records.js';
import { counted, formatDuration } from '../text/units.js';

// Each reason to leave rows unsent, with its cause and the way on.

export function outage(host: string, maxOutageMs: number, { message }: Fault): Stop {
  const cause = `${host} has failed every request for ${formatDuration(maxOutageMs)} (--max-outage), the last with ${sentenceEnd(message)}`;
  return { reason: 'outage', host, message: `${cause} Resume when it is back.` };
}

export function unauthorized(host: string, { message }: Fault): Stop {
  return {
    reason: 'unauthorized',
    host,
    message: `${host} turns away every row with ${sentenceEnd(message)} Renew the credential, then resume.`,
  };
}

export function outOfCredit(host: string, { message }: Fault): Stop {
  const way = 'Top up, or wait for the allowance to return, then resume.';
  return {
    reason: 'out-of-credit',
    host,
    message: `${host} says that the balance or allowance is spent: ${sentenceEnd(message)} ${way}`,
  };
}

export function longWait(host: string, waitMs: number, wallMs: number): Stop {
  const cause = `${host} asks for a wait of ${formatDuration(waitMs)}, which is over --max-wait.`;
  const way = `Resume after ${localTime(wallMs + waitMs)}, or raise --max-wait to sit it out. --retry-now tries at once.`;
  return { reason: 'long-wait', host, message: `${cause} ${way}` };
}

export function spentQuota(host: string, dryMs: number, { message }: Fault): Stop {
  const cause = `${host} has refused every request for ${formatDuration(dryMs)} (--max-wait), the last with ${sentenceEnd(message)}`;
  return { reason: 'long-wait', host, message: `${cause} Its quota seems spent. Resume when it has returned.` };
}

export function tooMuchDoubt(host: string, unknownCount: number, { code, message }: Fault): Stop {
  const cause = `${host} has left ${unknownCount} recent changes in doubt, the last with ${sentenceEnd(message)}`;
  const way =
    (code === 'timeout' ? 'If the API is merely slow, raise --timeout. ' : '') +
    'If a status means that nothing was done, resume with --retry-on STATUS. ' +
    'If the API honours idempotency keys, resume with --idempotent.';
  return { reason: 'doubt', host, message: `${cause} ${way}` };
}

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

function sentenceEnd(words: string): string {
  return /[.!?]$/.test(words) ? words : `${words}.`;
}

/** Such as `2026-03-04 11:20:30`, rounded up. */
function localTime(wallMs: number): string {
  const date = new Date(Math.ceil(wallMs / 1000) * 1000);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
