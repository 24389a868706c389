import type { IsEcho } from './echoes.js';
import type { ReplyBody } from './reply-body.js';

/** A body that speaks of a failure, whatever its status. */
export interface BodyError {
  readonly kind: /** It says that it failed, and shows no work. */
    | 'bare'
    /** A GraphQL mutation was refused. */
    | 'user-errors'
    /** There is other content too. */
    | 'beside';
  /** The part of the body that tells of it: a JSON value, or the text of XML. */
  readonly account: unknown;
}

type Member = readonly [name: string, value: unknown];

const FAILED_STATUS = 'error|fail(?:ed|ure)?|over_\\w+_limit|\\w+_(?:denied|error)|invalid_request|rate_?limit\\w*';
const IS_FAILED_STATUS = new RegExp(`^(?:${FAILED_STATUS})$`, 'i');
/** They spare nearly every healthy body from being parsed. Apart, each can skip ahead, which as one they cannot. */
const SIGNS_OF_FAILURE = [
  /errors?"\s*:\s*(?!\s|null|false|""|\[\]|\{\})/i,
  /"(?:ok|success)"\s*:\s*"?false/i,
  new RegExp(String.raw`"status"\s*:\s*"(?:${FAILED_STATUS})"`, 'i'),
];
const USER_ERRORS = /userErrors"/i;
/** What may stand beside an error without showing work. Names are compared in lower case, without `_` and `-`. */
const DESCRIBES_ERROR = /^(?:extensions|code|message|errormessage|warning|x?(?:request|req|trace|correlation)id)$/;
const XML_ROOT = /^\s*(?:<\?[^>]*>\s*|<!--.*?-->\s*)*<(?:[\w.-]+:)?([\w.-]+)/s;
const SOAP_FAULT = /<(?:[\w.-]+:)?Body(?:\s[^>]*)?>\s*<(?:[\w.-]+:)?Fault[\s>/]/;

export function errorIn({ format, text, document }: ReplyBody, isEcho: IsEcho): BodyError | undefined {
  if (format === 'xml') return isXmlError(text) ? { kind: 'bare', account: text } : undefined;
  if (!document) return undefined;
  // A list has no members of its own to say that it failed.
  const isList = format === 'json' && document.isList;
  if ((isList && !USER_ERRORS.test(text)) || !SIGNS_OF_FAILURE.some((sign) => sign.test(text))) return undefined;
  const { value } = document;
  const values = format === 'values' && Array.isArray(value) ? value : [value];
  const error = values.map((one) => errorOfObject(one, isEcho)).find(Boolean);
  // A stream of several values has done work, whatever one of them says.
  if (error?.kind === 'bare' && values.length === 1) return error;
  const userErrors = USER_ERRORS.test(text) ? userErrorsIn(value, isEcho) : undefined;
  if (userErrors) return { kind: 'user-errors', account: { errors: userErrors } };
  return error && { kind: 'beside', account: error.account };
}

function isXmlError(text: string): boolean {
  const root = XML_ROOT.exec(text)?.[1]?.toLowerCase();
  return root === 'error' || (root === 'envelope' && SOAP_FAULT.test(text));
}

function errorOfObject(body: unknown, isEcho: IsEcho): BodyError | undefined {
  const members = membersOf(body).filter(([name, value]) => saysFailed([name, value]) || isFilled(value));
  if (!members.some(saysFailed)) return undefined;
  const evidence = members.filter(([name, value]) => !isEcho(name, value));
  const failures = evidence.filter(saysFailed);
  if (failures.length === 0) return undefined;
  const account = evidence.filter((member) => saysFailed(member) || describesError(member));
  // https://spec.graphql.org/October2021/#sec-Errors: only an error in execution has a path.
  const hasPath = failures.some(([, errors]) => [errors].flat().some((one) => isFilled(Object(one).path)));
  const isBare = account.length === evidence.length && !hasPath;
  return { kind: isBare ? 'bare' : 'beside', account: Object.fromEntries(account) };
}

function saysFailed([name, value]: Member): boolean {
  const key = name.toLowerCase();
  // APIs that turn XML into JSON have only strings.
  if (key === 'ok' || key === 'success') return value === false || value === 'false';
  if (key === 'error' || key === 'errors') return saysSomething(value) && value !== '0' && value !== 'false';
  return key === 'status' && typeof value === 'string' && IS_FAILED_STATUS.test(value);
}

function describesError([name, value]: Member): boolean {
  const key = name.toLowerCase().replace(/[_-]/g, '');
  return DESCRIBES_ERROR.test(key) || (key === 'status' && typeof value === 'number' && value >= 400);
}

/** Shopify also has `customerUserErrors` and the like. */
function userErrorsIn(root: unknown, isEcho: IsEcho): unknown {
  const values = [root];
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    for (const [name, inner] of Object.entries(value)) {
      if (/userErrors$/i.test(name) && saysSomething(inner) && !isEcho(name, inner)) return inner;
      values.push(inner);
    }
  }
  return undefined;
}

function membersOf(value: unknown): Member[] {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? Object.entries(value) : [];
}

/** For the value of a member such as `error`, where a 0 means that there is none. */
export function saysSomething(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function isFilled(value: unknown): boolean {
  return saysSomething(value) || value === 0;
}
