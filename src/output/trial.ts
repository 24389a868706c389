import type { StoredReply } from '../journal/records.js';
import { contentOf } from '../judge/stored-reply.js';
import type { JsonDocument } from '../reply/json-document.js';
import { compileJsonPath } from '../reply/json-path.js';
import { shellWord } from '../report/phrases.js';
import { plainText } from '../text/plain-text.js';

const REPLY_LENGTH_SHOWN = 400;
const PICKS_SHOWN = 4;
const MAX_DEPTH = 5;
const MEMBERS_PER_OBJECT = 40;
/** The members that people most often want as a column, the likeliest first. */
const WANTED = [/^(id|uuid|number)$/i, /^(content|text)$/i, /^(status|state)$/i, /(^|_)(url|name|title|email)$/i];
const NEXT = /^next(?:_?(?:page|url|link|cursor|token|offset)){0,2}$|^(end_?cursor|after|cursor|@odata\.nextLink)$/i;
const COUNTED = /[?&](?:(page(?:_?n(?:o|um|umber))?)|(offset|skip|start(?:_?at)?))=\d+(?:&|$)/i;
const ERRORS = /^(errors?|warnings?)$/i;

interface ReplyMember {
  readonly name: string;
  readonly path: string;
  readonly value: JsonDocument;
  /** How many lists it lies in. */
  readonly listDepth: number;
}

/** What the trial already asks of its replies. */
export interface Asked {
  readonly picks: readonly unknown[];
  readonly items: unknown;
  readonly pages: unknown;
}

/** Shows the reply of a trial, and the flags that would fit it. */
export function describeTrial(row: number, url: string, reply: StoredReply, asked: Asked): string[] {
  const { document } = contentOf(reply);
  const body = document?.json ?? reply.text;
  if (body === undefined) return [];
  const members = document ? [...membersOf(document, '$', '', 0, 0)] : [];
  const list = members.find(
    ({ value, name, listDepth }) => listDepth === 0 && isRecordList(value) && !ERRORS.test(name),
  );
  // A record may have a list in it, such as its tags, and is no page for that.
  const page = document?.at('id') ? undefined : list;
  const item = page?.value.children[0];
  // Under --items, picks see the item.
  const itemPicks = item && asked.picks.length === 0 ? picksFor([...membersOf(item, '$', '', 0, 0)]) : [];
  const outsidePage = members.filter(({ path }) => !page || !path.startsWith(`${page.path}[0]`) || isLone(page));
  const hints = [
    asked.picks.length === 0 && !asked.items && hint('As columns:', picksFor(outsidePage)),
    !asked.items && page && hint('A line for each item:', [`--items ${shellWord(page.path)}`, ...itemPicks]),
    !asked.pages &&
      hint(
        'Every page:',
        nextFor(members, reply, page !== undefined) ?? countFor(url, page) ?? lastIdFor(members, page),
      ),
  ];
  const lines = hints.filter((line) => typeof line === 'string');
  return [`Row ${row} got ${reply.status}: ${plainText(body, REPLY_LENGTH_SHOWN)}`, ...lines];
}

function hint(label: string, flags: readonly string[] = []): string | undefined {
  return flags.length > 0 ? `  ${label} ${flags.join(' ')}` : undefined;
}

/** Every value, with the first element standing for each list. One whose name could not be typed safely is left out. */
function* membersOf(
  value: JsonDocument,
  path: string,
  name: string,
  depth: number,
  listDepth: number,
): Iterable<ReplyMember> {
  const inner = jsonInside(value);
  // A model's answer is often JSON in a string, and its members are what is wanted.
  if (inner) return yield* membersOf(inner, `${path} | $`, name, 0, listDepth + 1);
  yield { name, path, value, listDepth };
  if (depth === MAX_DEPTH) return;
  for (const [at, child] of value.children.slice(0, value.isList ? 1 : MEMBERS_PER_OBJECT).entries()) {
    const key = value.isList ? name : (value.names[at] ?? '');
    if (!value.isList && !/^[\w@.-]{1,60}$/.test(key)) continue;
    const segment = value.isList ? '[0]' : /^[a-z_]\w*$/i.test(key) ? `.${key}` : `["${key}"]`;
    yield* membersOf(child, path + segment, key, depth + 1, listDepth + Number(value.isList));
  }
}

function jsonInside(value: JsonDocument): JsonDocument | undefined {
  if (!/^"\s*(\{|```)/.test(value.text)) return undefined;
  const [inner] = compileJsonPath('$ | $').find({ document: value });
  return inner?.text.startsWith('{') ? inner : undefined;
}

/** One element may be the answer to a search, rather than a page of a list. */
function isLone({ value }: ReplyMember): boolean {
  return value.children.length === 1;
}

function isRecordList(value: JsonDocument): boolean {
  return value.isList && value.children[0]?.text.startsWith('{') === true;
}

function isScalar({ value }: ReplyMember): boolean {
  return !/^[[{]|^null$/.test(value.text);
}

function picksFor(members: readonly ReplyMember[]): string[] {
  const rank = ({ name, path }: ReplyMember): number =>
    path.includes(' | ') ? -1 : [...WANTED, /./].findIndex((pattern) => pattern.test(name));
  const best = members
    .filter((member) => member.name !== '' && isScalar(member) && !NEXT.test(member.name))
    .sort((one, other) => rank(one) - rank(other) || one.path.length - other.path.length)
    .filter(({ name }, at, all) => all.findIndex((other) => other.name === name) === at);
  return best.slice(0, PICKS_SHOWN).map(({ name, path }) => `--pick ${shellWord(`${name}=${path}`)}`);
}

function nextFor(members: readonly ReplyMember[], reply: StoredReply, hasList: boolean): string[] | undefined {
  if (reply.linksNext) return ['--paginate'];
  const candidates = members.filter((member) => member.listDepth === 0 && isScalar(member));
  const next = candidates.find(({ name }) => NEXT.test(name) && (hasList || /next/i.test(name)));
  if (!next) return undefined;
  const isUrl = /^"(https?:|\\?\/|\?)/.test(next.value.text);
  return ['--paginate', `--next ${shellWord(next.path)}`, ...(isUrl ? [] : ['--next-param NAME'])];
}

function countFor(url: string, list: ReplyMember | undefined): string[] | undefined {
  const [, page, offset] = (list && COUNTED.exec(url)) ?? [];
  const name = page ?? offset;
  return name ? ['--paginate', `--next count:${page ? 'page' : 'offset'}`, `--next-param ${name}`] : undefined;
}

/** As at Stripe and OpenAI, where the next page is asked for by the id of the last item. */
function lastIdFor(members: readonly ReplyMember[], list: ReplyMember | undefined): string[] | undefined {
  const more = members.find(({ name, value }) => /^has_?more$/i.test(name) && value.text === 'true');
  if (!more || !list?.value.children[0]?.at('id')) return undefined;
  const [next, last] = [`${list.path}[-1].id`, `${more.path}==false`].map(shellWord);
  return ['--paginate', `--next ${next}`, '--next-param NAME', `--last-if ${last}`];
}
