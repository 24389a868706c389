import type { Fault } from '../exchange.js';
import type { Stop } from '../journal/records.js';
import { formatDuration } from '../text/units.js';
import type { Rejection } from './account-watch.js';

// Each reason to leave a host's rows unsent, with its cause and the way on.

const ACCOUNT_WORDS: Record<Rejection['reason'], readonly [cause: string, way: string]> = {
  unauthorized: ['turns away every row with', 'Renew the credential, then resume.'],
  forbidden: [
    'took earlier rows, but now turns away rows from all over the file with',
    'Check the account and its credential, then resume.',
  ],
  'out-of-credit': [
    'says that the balance or allowance is spent:',
    'Top up, or wait for the allowance to return, then resume.',
  ],
};

export function outage(host: string, maxOutageMs: number, fault: Fault): Stop {
  const cause = `${host} has failed every request for ${formatDuration(maxOutageMs)} (--max-outage), the last with`;
  return { reason: 'outage', host, message: `${cause} ${sentenceEnd(fault)} Resume when it is back.` };
}

export function account(reason: Rejection['reason'], host: string, fault: Fault): Stop {
  const [cause, way] = ACCOUNT_WORDS[reason];
  return { reason, host, message: `${host} ${cause} ${sentenceEnd(fault)} ${way}` };
}

export function longWait(host: string, waitMs: number, wallMs: number): Stop {
  const cause = `${host} asks for a wait of ${formatDuration(waitMs)}, which is over --max-wait.`;
  const way = `Resume after ${localTime(wallMs + waitMs)}, or raise --max-wait to sit it out. --retry-now tries at once.`;
  return { reason: 'long-wait', host, message: `${cause} ${way}` };
}

export function spentQuota(host: string, dryMs: number, fault: Fault): Stop {
  const cause = `${host} has refused every request for ${formatDuration(dryMs)} (--max-wait), the last with`;
  const way = 'Its quota seems spent. Resume when it has returned.';
  return { reason: 'long-wait', host, message: `${cause} ${sentenceEnd(fault)} ${way}` };
}

export function tooMuchDoubt(host: string, fault: Fault, keyHeader = 'idempotency-key'): Stop {
  const cause = `${host} keeps leaving writes in doubt, the last with ${sentenceEnd(fault)}`;
  if (fault.code === 'login-page') return { reason: 'doubt', host, message: `${cause} Then resume.` };
  const header = keyHeader.replace(/\b[a-z]/g, (letter) => letter.toUpperCase());
  const way =
    (fault.code === 'timeout' ? 'If the API is merely slow, raise --timeout. ' : '') +
    'If a status means that nothing was done, resume with --retry-on STATUS. ' +
    `If the API honours the ${header} header, resume with --idempotent, and with --key-lifetime for how long it keeps a key.`;
  return { reason: 'doubt', host, message: `${cause} ${way}` };
}

function sentenceEnd({ message }: Fault): string {
  return /[.!?]$/.test(message) ? message : `${message}.`;
}

/** Such as `2026-03-04 11:20:30`, rounded up. */
function localTime(wallMs: number): string {
  const date = new Date(Math.ceil(wallMs / 1000) * 1000);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
