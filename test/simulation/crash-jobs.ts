import type { Flags } from '../../src/options/flags.js';
import type { Manners } from './crash-server.js';

const PAY = { url: '/refunds', json: '{"refund":"{{refund|number}}","amount":"{{amount|number}}"}', pick: ['id=$.id'] };
const NOTE = {
  name: 'note',
  if: '{{text}}',
  url: '/refunds/{{steps.refund.id}}/notes',
  json: '{"refund":"{{refund|number}}","text":"{{text}}","rate":"{{steps.rate.rate}}"}',
};
const RATE = { name: 'rate', url: '/rates/{{refund}}', pick: ['rate=$.rate'] };
const PACK = { ...PAY, batch: '5', batchResults: '$.results' };
const UNTIL = { pollUrl: '/jobs/{{picks.id}}', until: '$.state==done', pollTimeout: '20s' };
const GROUP = { group: '{{customer}}' };

/** Longer than the server's slowest work and its search's longest lag together. */
const verifying = (kind: string, verifyFound: string) => ({
  verifyUrl: `/search?kind=${kind}&refund={{refund}}`,
  verifyFound,
  verifyAfter: '10s',
});

export interface Job extends Manners {
  /** `found` is what the user gives as `--verify-found`. */
  flags(found: string): Flags;
  readonly verifies?: boolean;
}

const steps = (more: (kind: string) => object = () => ({})) => [
  RATE,
  { name: 'refund', ...PAY, ...more('refund') },
  { ...NOTE, ...more('note') },
];

/** The kinds of job that a schedule may be. */
export const JOBS: Record<string, Job> = {
  plain: { flags: () => PAY },
  rules: { flags: () => ({ ...PAY, failIf: ['$.declined'] }), needsJson: true },
  groups: { flags: () => ({ ...PAY, ...GROUP }) },
  ownKeys: { flags: () => ({ ...PAY, idempotencyKey: 'key-{{refund}}-{{amount}}' }), honoursKeys: true },
  idempotent: { flags: () => ({ ...PAY, idempotent: true }), honoursKeys: true },
  packs: { flags: () => PACK, needsJson: true },
  matchedPacks: { flags: () => ({ ...PACK, batchMatch: '$.refund=$.refund' }), needsJson: true },
  idempotentPacks: { flags: () => ({ ...PACK, idempotent: true }), honoursKeys: true, needsJson: true },
  pages: { flags: () => ({ url: '/lists/{{refund}}', paginate: true, next: '$.next' }), needsJson: true },
  steps: { flags: () => ({ steps: steps() }) },
  idempotentSteps: { flags: () => ({ steps: steps(), idempotent: true, ...GROUP }), honoursKeys: true },
  polls: { flags: () => ({ ...PAY, poll: true, pollTimeout: '20s' }), jobs: 'by status' },
  packPolls: { flags: () => ({ ...PACK, ...UNTIL }), jobs: 'in the body', needsJson: true },
  stepPolls: {
    flags: () => ({ failIf: ['$.declined'], steps: steps((kind) => (kind === 'refund' ? UNTIL : {})) }),
    jobs: 'in the body',
    needsJson: true,
  },
  verified: { flags: (found) => ({ ...PAY, ...verifying('refund', found) }), verifies: true },
  verifiedGroups: { flags: (found) => ({ ...PAY, ...GROUP, ...verifying('refund', found) }), verifies: true },
  verifiedSteps: { flags: (found) => ({ steps: steps((kind) => verifying(kind, found)) }), verifies: true },
  verifiedPolls: {
    flags: (found) => ({ ...PAY, ...UNTIL, ...verifying('refund', found) }),
    verifies: true,
    jobs: 'in the body',
    needsJson: true,
  },
};
