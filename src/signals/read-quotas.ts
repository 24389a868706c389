import type { Headers } from '../exchange.js';
import { readerFor } from './dialects.js';
import type { Draft, Sheet } from './sheet.js';
import type { Quota, Signals } from './signals.js';
import { readHttpDateMs, readNumber, saneWaitMs } from './values.js';

/** More than any API has. The pacer keeps state for each. */
const MOST_QUOTAS = 12;

type HeaderQuotas = Pick<Signals, 'quotas' | 'resource' | 'dateMs'>;

/** Fills in what follows from the rest. */
export function quotaOf(draft: Draft): Quota {
  const { used = null, fillCount, intervalMs } = draft;
  let { limit = null, remaining = null } = draft;
  if (used !== null && limit !== null) remaining ??= Math.max(0, limit - used);
  if (used !== null && remaining !== null) limit ??= used + remaining;
  const refillPerMs = fillCount && intervalMs ? fillCount / intervalMs : null;
  return {
    unit: draft.unit ?? 'requests',
    limit: limit || null,
    remaining,
    resetMs: draft.resetMs ?? null,
    windowMs: saneWaitMs(draft.windowMs ?? (fillCount === undefined ? intervalMs : null) ?? null) || null,
    name: draft.name ?? '',
    resetAtMs: draft.resetAtMs ?? null,
    resetStepMs: draft.resetStepMs ?? 0,
    refills: draft.refills === true || refillPerMs !== null,
    refillPerMs,
    ...(draft.partition !== undefined && { partition: draft.partition }),
    ...(draft.required !== undefined && { required: draft.required }),
  };
}

function windowsAgree(one: Quota, other: Quota): boolean {
  return one.windowMs === null || other.windowMs === null || one.windowMs === other.windowMs;
}

/** A reset counted from now is the better one, since it does not depend on the server's clock. */
function merged(one: Quota, other: Quota): Quota {
  const rank = (quota: Quota): number => (quota.resetMs === null ? 0 : quota.resetAtMs === null ? 2 : 1);
  const better = rank(other) > rank(one) ? other : one;
  return { ...better, name: one.name || other.name, windowMs: one.windowMs ?? other.windowMs };
}

/** Many servers describe one quota in two families of headers, or in a counter and a policy. */
function addQuota(quotas: Quota[], quota: Quota): void {
  if (quota.limit === null && quota.remaining === null) return;
  const index = quotas.findIndex(
    (known) =>
      known.unit === quota.unit &&
      known.limit === quota.limit &&
      (known.remaining === quota.remaining || quota.remaining === null) &&
      windowsAgree(known, quota),
  );
  const twin = quotas[index];
  if (twin) quotas[index] = merged(twin, quota);
  else if (quotas.length < MOST_QUOTAS) quotas.push(quota);
}

function hasQuotaHeader(headers: Headers): boolean {
  for (const name in headers) if (readerFor(name)) return true;
  return false;
}

export function readHeaderQuotas(headers: Headers, wallMs: number): HeaderQuotas | undefined {
  // A cached reply tells how things stood for whoever fetched it.
  if (!hasQuotaHeader(headers) || readNumber(headers.age)) return undefined;
  const dateMs = readHttpDateMs(headers.date) ?? undefined;
  const drafts = new Map<string, Draft>();
  const sheet: Sheet = {
    headers,
    serverNowMs: dateMs ?? wallMs,
    policies: [],
    resource: undefined,
    draft(family) {
      const draft = drafts.get(family) ?? {};
      drafts.set(family, draft);
      return draft;
    },
  };
  for (const name in headers) readerFor(name)?.(headers[name]?.trim() ?? '', sheet);

  const quotas: Quota[] = [];
  for (const draft of [...drafts.values(), ...sheet.policies]) addQuota(quotas, quotaOf(draft));
  return { quotas, resource: sheet.resource, dateMs };
}
