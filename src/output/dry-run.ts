import type { Request } from '../exchange.js';
import type { Batch, Plan } from '../plan/plan.js';
import { BEHIND, READY } from '../plan/select.js';
import { isCredentialHeader } from '../request/headers.js';
import { MASK, scrub } from '../secrets/secrets.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';

const REQUESTS_SHOWN = 3;
const HOSTS_SHOWN = 20;
const BODY_LENGTH_SHOWN = 600;

export function describeDryRun(
  { journal }: Batch,
  { selection, source, maker }: Plan,
  timeNeededMs: number,
  keyHeader: string,
): string {
  const lines: string[] = [];
  for (let row = 0, shown = 0; row < selection.states.length && shown < REQUESTS_SHOWN; row++) {
    if (selection.states[row] !== READY && selection.states[row] !== BEHIND) continue;
    const rows = selection.bundles.get(row) ?? [row];
    const heading = `# row ${row + 1}${rows.length > 1 ? ` and ${formatCount(rows.length - 1)} more` : ''}`;
    const keyIsOurs = maker.prepared.preparedAt(row).ownKey === undefined;
    lines.push(heading, ...describeRequest(maker.firstHop(rows).request, keyHeader, keyIsOurs), '');
    shown += 1;
  }
  const byHost = new Map<string, number>();
  for (const { host, backlog } of source.lanes) {
    if (backlog.requests > 0) byHost.set(host, (byHost.get(host) ?? 0) + backlog.requests);
  }
  const others = Object.entries(journal.ledger.counts()).filter(
    ([outcome, count]) => outcome !== 'pending' && count > 0,
  );
  const state = others.map(([outcome, count]) => `${formatCount(count)} ${outcome}`).join(', ');
  lines.push(
    `Would send ${formatCount(selection.count)} of ${counted(journal.ledger.rowCount, 'row')}${state && ` (so far: ${state})`}.`,
  );
  const busiest = [...byHost].sort(([, one], [, other]) => other - one);
  for (const [host, count] of busiest.slice(0, HOSTS_SHOWN)) lines.push(`  ${host}: ${counted(count, 'request')}`);
  if (busiest.length > HOSTS_SHOWN) lines.push(`  and ${counted(busiest.length - HOSTS_SHOWN, 'more host')}`);
  if (timeNeededMs > 0) lines.push(`Under the stated limits, that takes at least ${formatDuration(timeNeededMs)}.`);
  lines.push('This was a dry run: nothing was sent or written.');
  return `${lines.join('\n')}\n`;
}

function describeRequest(
  { method, shownOrigin, shownPath, headers, body, secrets }: Request,
  keyHeader: string,
  keyIsOurs: boolean,
): string[] {
  const shown = (name: string, value: string): string => {
    if (name === keyHeader && keyIsOurs) return '(a UUID, made when it is sent)';
    return isCredentialHeader(name, keyHeader) ? MASK : plainText(scrub(value, secrets));
  };
  return [
    `${method} ${shownOrigin}${shownPath}`,
    ...Object.entries(headers).map(([name, value]) => `${name}: ${shown(name, value)}`),
    ...(body === undefined ? [] : [plainText(scrub(body, secrets), BODY_LENGTH_SHOWN)]),
  ];
}
