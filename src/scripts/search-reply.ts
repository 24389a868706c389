import type { Reply } from '../exchange.js';

// What can be told from the reply to a search, whatever API it comes from.

const MORE_NAME =
  /^(@odata\.)?(next|has_?(more|next)|more$|continuation|lastEvaluatedKey|incomplete|timed_?out|(is_?)?truncated)/i;
const PAGE_COUNT_NAME = /^((total|nb|num)_?pages|pages|page_?count|last_?page)$/i;
const LIST_NAME = /^(data|results|records|hits)$/;
const TOTAL_NAME =
  /^(@odata\.)?(total(_?(count|size|items|results|records|entries|elements|hits))?|count|estimatedTotalHits|numFound)$/i;
/** Deep enough for `data.search.pageInfo.hasNextPage`. */
const MAX_DEPTH = 5;

/** Such as `0`, `false` or `{"results":[]}`: it may mean that there is no record, or be a blank part of one. */
export function isBlankRecord(record: string): boolean {
  const value: unknown = JSON.parse(record);
  const isEmptyPage = (page: Record<string, unknown>): boolean =>
    idOf(record) === undefined &&
    Object.entries(page).some(([name, list]) => LIST_NAME.test(name) && !hasFilledLeaf(list));
  return !hasFilledLeaf(value) || (isObject(value) && isEmptyPage(value));
}

/** Whether a search has more to show than this reply, whose parsed body is `value`. */
export function hasNextPage({ headers }: Reply, value: unknown, hasNextLink: boolean): boolean {
  const members = membersOutsideLists(value, MAX_DEPTH);
  if (hasNextLink || hasFilledLeaf(headers['x-next-page'])) return true;
  if (members.some(([name, member]) => MORE_NAME.test(name) && hasFilledLeaf(member))) return true;
  if (members.some(([name, count]) => PAGE_COUNT_NAME.test(name) && Number(count) > 1)) return true;
  const lists = [value, ...members.map(([, member]) => member)].filter(Array.isArray);
  const shownCount = Math.max(0, ...lists.map((list) => list.filter(isObject).length));
  const totals = members
    .filter(([name]) => TOTAL_NAME.test(name))
    .map(([, total]) => (isObject(total) ? total.value : total));
  return [headers['x-total-count'], headers['x-total'], ...totals].some((total) => Number(total) > shownCount);
}

/**
 * A record's `id`, or that of the first object in it that has one, as in `{"ticket":{"id":7}}`. Long numbers are
 * rounded, which can only make two records look alike.
 */
export function idOf(record: string): string | undefined {
  const value: unknown = JSON.parse(record);
  const objects = [value, ...membersOutsideLists(value, 1).map(([, member]) => member)].filter(isObject);
  const ids = objects.map((one) => one.id ?? one._id ?? one.Id ?? one.ID ?? one.uuid);
  return ids.find((id) => typeof id === 'string' || typeof id === 'number')?.toString();
}

function membersOutsideLists(value: unknown, depth: number): [string, unknown][] {
  if (depth === 0 || !isObject(value)) return [];
  return Object.entries(value).flatMap((member) => [member, ...membersOutsideLists(member[1], depth - 1)]);
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function hasFilledLeaf(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.values(value).some(hasFilledLeaf) : Boolean(value);
}
