import type { Fault } from '../exchange.js';
import type { Row } from '../input/row.js';
import type { Claims } from './check/claims.js';
import { type Scope, scopeOf } from './fill.js';
import { digestOfTexts, plainRow } from './fingerprint.js';
import type { Picks, PreparedRow, RowStep, VerifyQuery } from './prepared-row.js';
import { orFault, RowFault, unlessFault } from './row-fault.js';
import type { RowTemplate } from './row-template.js';
import type { RowContext, StepTemplate } from './step-template.js';
import { UNKNOWN_ORIGIN } from './url/url-template.js';

/** The steps of one cleaned row. */
export function stepsOf(template: RowTemplate, row: Row, rowNumber: number, claims: Claims): RowStep[] {
  let context: RowContext | undefined;
  const contextOf = (): RowContext => (context ??= template.contextOf(row));

  return template.steps.map((step, index) => {
    const tryTo = <T>(picks: Picks | undefined, make: (scope: Scope) => T): T | Fault => {
      const result = orFault(() => make(scopeOf(row, 'sent', picks)));
      return result instanceof RowFault ? result.toFault() : result;
    };
    const ownContext = (): RowContext => (template.hasSteps ? contextOf() : template.soleContext);
    return {
      isDue: (picks) => tryTo(picks, (scope) => step.isDue(scope)),
      prepare: (picks) =>
        tryTo(picks, (scope) => {
          const prepared = step.prepare(scope, ownContext());
          if (picks) claims.makeWithPicks(prepared, rowNumber, index);
          return prepared;
        }),
      poll: (picks, location) => tryTo(picks, (scope) => pollOf(step, scope, contextOf(), location)),
      verify: (picks) => tryTo(picks, (scope) => verifyQueryOf(step, scope, contextOf())),
      digest() {
        const scope = scopeOf(plainRow(row), 'sent');
        return digestOfTexts(unlessFault(() => step.request.identity(scope, step.request.fill(scope))) ?? ['invalid']);
      },
    };
  });
}

function pollOf(step: StepTemplate, scope: Scope, context: RowContext, location: string | undefined): PreparedRow {
  const to = location ?? step.poll;
  if (to === undefined) throw new RowFault('bad-url', 'it has no address to poll. Give one with --poll-url.');
  return step.query(scope, context, to);
}

function verifyQueryOf(step: StepTemplate, scope: Scope, context: RowContext): VerifyQuery {
  if (!step.verify) throw new RowFault('bad-url', 'it has no query to verify by. Give one with --verify-url.');
  return { prepared: step.query(scope, context, step.verify), found: step.verify.found(scope) };
}

/** What stands for a row whose every step is passed over, so that it has a place in the queue. It is never sent. */
export function idleRequest(template: RowTemplate, row: Row): PreparedRow {
  const [origin, path] = [UNKNOWN_ORIGIN, '/'];
  return {
    request: {
      method: 'GET',
      effect: 'read',
      origin,
      path,
      headers: {},
      body: undefined,
      shownOrigin: origin,
      shownPath: path,
      secrets: [],
    },
    id: template.labels.id(row),
    ownKey: undefined,
    idempotent: false,
    foreign: true,
    group: template.labels.group(row),
    cost: undefined,
    tokens: 0,
    quotaKey: undefined,
    model: '',
    credential: '',
    savePath: undefined,
  };
}
