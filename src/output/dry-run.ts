import type { Request } from '../exchange.js';
import type { Plan } from '../plan/plan.js';
import type { OpenBatch } from '../plan/reconcile.js';
import { BEHIND, READY } from '../plan/select.js';
import { isCredentialHeader } from '../request/headers.js';
import { isFault, type PreparedRow, type RowStep } from '../request/prepared-row.js';
import { MASK, mask } from '../secrets/mask.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';

const ROWS_SHOWN = 3;
const HOSTS_SHOWN = 20;
const BODY_LENGTH_SHOWN = 600;

/** What the dry run tells of the job's one request, or of a step. */
export interface StepFacts {
  readonly name?: string;
  readonly keyHeader: string;
  readonly poll: boolean;
  readonly pollUrl: string | undefined;
  readonly verifyUrl: string | undefined;
}

export function describeDryRun(
  { journal, prepared }: OpenBatch,
  { selection, source, maker, notes }: Plan,
  timeNeededMs: number,
  options: StepFacts & { readonly steps: readonly StepFacts[] },
): string {
  const lines: string[] = [];
  const hasSteps = options.steps.length > 0;
  for (let row = 0, shown = 0; row < selection.states.length && shown < ROWS_SHOWN; row++) {
    if (selection.states[row] !== READY && selection.states[row] !== BEHIND) continue;
    const rows = selection.bundles.get(row) ?? [row];
    const heading = `# row ${prepared.rowNumberAt(row)}${rows.length > 1 ? ` and ${formatCount(rows.length - 1)} more` : ''}`;
    const reached = journal.stepsOf(journal.ledger.layout[row] ?? 0);
    for (const [at, step] of prepared.stepsAt(row).entries()) {
      const facts = options.steps[at] ?? options;
      if (!hasSteps) {
        const own = { ...prepared.preparedAt(row), request: maker.firstHop(rows).request };
        lines.push(heading, ...describeRequest(own, facts.keyHeader), ...describeFollowUps(step, facts));
      } else {
        const isDone = reached.get(facts.name ?? '')?.outcome === 'ok';
        lines.push(...describeStep(`${heading}, step ${facts.name}`, step, facts, isDone));
      }
    }
    lines.push('');
    shown += 1;
  }
  const { ledger } = journal;
  const others = Object.entries(ledger.counts()).filter(([outcome, count]) => outcome !== 'pending' && count > 0);
  const state = others.map(([outcome, count]) => `${formatCount(count)} ${outcome}`).join(', ');
  lines.push(
    `Would send ${formatCount(selection.count)} of ${counted(ledger.rowCount, 'row')}${state && ` (so far: ${state})`}.`,
  );
  const byHost = new Map<string, number>();
  for (const { host, backlog } of source.lanes) {
    if (backlog.requests > 0) byHost.set(host, (byHost.get(host) ?? 0) + backlog.requests);
  }
  const busiest = [...byHost].sort(([, one], [, other]) => other - one);
  for (const [host, count] of busiest.slice(0, HOSTS_SHOWN)) {
    lines.push(`  ${host}: ${counted(count, hasSteps ? 'first step' : 'request')}`);
  }
  if (busiest.length > HOSTS_SHOWN) lines.push(`  and ${counted(busiest.length - HOSTS_SHOWN, 'more host')}`);
  if (ledger.omittedCount > 0) lines.push(`--where left out ${counted(ledger.omittedCount, 'row')}.`);
  if (timeNeededMs > 0) lines.push(`Under the stated limits, that takes at least ${formatDuration(timeNeededMs)}.`);
  return `${[...lines, ...notes, 'This was a dry run: nothing was sent or written.'].join('\n')}\n`;
}

function describeStep(heading: string, step: RowStep, facts: StepFacts, isDone: boolean): string[] {
  const isDue = step.isDue();
  if (isDue === false) return [`${heading}: passed over`];
  const one = step.prepare();
  if (isFault(one)) return [`${heading}: ${plainText(one.message)}`];
  if (isDone && one.request.effect !== 'read') return [`${heading}: done already`];
  return [
    `${heading}${isDue === undefined ? ', if its condition holds' : ''}`,
    ...describeRequest(one, facts.keyHeader),
    ...describeFollowUps(step, facts),
  ];
}

function describeFollowUps(step: RowStep, { poll, pollUrl, verifyUrl }: StepFacts): string[] {
  const polled = pollUrl === undefined ? undefined : step.poll();
  const query = verifyUrl === undefined ? undefined : step.verify();
  const lines = poll ? [`# then polls${polled && !isFault(polled) ? ` ${requestLine(polled.request)}` : ''}`] : [];
  if (!query || isFault(query)) return lines;
  const { request } = query.prepared;
  return [...lines, `# if in doubt, asks ${requestLine(request)} for ${plainText(mask(query.found, request.secrets))}`];
}

function requestLine({ method, shownOrigin, shownPath }: Request): string {
  return `${method} ${shownOrigin}${shownPath}`;
}

function describeRequest({ request, ownKey }: PreparedRow, keyHeader: string): string[] {
  const { effect, upload, secrets } = request;
  const key = ownKey ?? (effect === 'read' ? undefined : '(a UUID, made when it is sent)');
  const headers = Object.entries(key === undefined ? request.headers : { ...request.headers, [keyHeader]: key });
  const body = upload?.description ?? request.body;
  const shown = body === undefined ? [] : upload ? mask(body, secrets).split('\n') : [mask(body, secrets)];
  return [
    requestLine(request),
    ...headers.map(
      ([name, value]) => `${name}: ${isCredentialHeader(name, keyHeader) ? MASK : plainText(mask(value, secrets))}`,
    ),
    ...shown.map((text) => plainText(text, BODY_LENGTH_SHOWN)),
  ];
}
