import { createHash } from 'node:crypto';

/** A shorter value, such as `true`, `2024` or `v1.0`, cannot be told from data unless it mixes letters and digits. */
const MIN_SECRET_LENGTH = 6;
const SHORT_SECRET = /^(?=.*\d)(?=.*[a-z])[a-z\d]{4,}$/i;
/** An API's address is often kept in a variable, and stands in every link that the API gives. */
const WHOLE_ORIGIN = /^https?:\/\/[^/?#@\s]+\/?$/i;

/**
 * What stands under a name. A `credential` is masked, and is no part of a row's identity. What is only `masked` still
 * counts in the identity, so that learning a name does not make finished rows look new.
 */
export type Secrecy = 'data' | 'masked' | 'credential';

/** Add new names here. */
const MASKED_NAME = /\b(passcode|jsessionid|phpsessid)\b/;

// These three are part of the recipe of stored fingerprints, and must never change.
const CREDENTIAL_WORD =
  /\b(auth|authentication|cookies?|credentials?|jwt|bearer|pwd)\b|(authori[sz]ation|secret|password|passwd|passphrase|token)\b/;
/** Vendors name their key headers freely: X-Shop-Key. */
const CREDENTIAL_KEY = new RegExp(
  '(api|access|secret|private|subscription|auth|app|application|license|licence|client|consumer|master|admin|service|' +
    'session|signing|functions|developer|security|account|user) ?key( |$)|^x .*key$|^pass$',
);
/** Names that hold such a word but stand for a place in a list, a request's identity, or a fact about a credential. */
const DATA_NAME = new RegExp(
  '\\b(next|prev|previous|(next)?page|paging|pagination|continuation|cursor|sync|delta|scroll|max|stop) ?token|' +
    'idempoten|(partition|cache|routing|sort|dedupe?|deduplication|request|correlation|object|shard) key$|' +
    '(?<!secret) id$| (type|name|url|uri|count|limit|usage|budget|length|mode|method|scheme|version|consent|policy|status|' +
    'enabled|required|expiry|ttl|at|symbol|address|amount|rate|email)$',
);

/** For a field of a form or of JSON. */
export function secrecyOfField(name: string): Secrecy {
  const spaced = name.replace(/([a-z\d])([A-Z])/g, '$1 $2').toLowerCase();
  const words = spaced.match(/[a-z]+/g)?.join(' ') ?? '';
  if (DATA_NAME.test(words)) return 'data';
  if (CREDENTIAL_WORD.test(words) || CREDENTIAL_KEY.test(words)) return 'credential';
  return MASKED_NAME.test(words) ? 'masked' : 'data';
}

/** These names are too common as fields to be credentials there, but in a query they nearly always are. */
export function secrecyOfParameter(name: string): Secrecy {
  if (/^(key|appid|sig)$/i.test(name)) return 'credential';
  return /^(x-\w+-)?signature$/i.test(name) ? 'masked' : secrecyOfField(name);
}

/** The row's own key is no credential, even under a name like `X-Request-Token`. */
export function secrecyOfHeader(name: string, keyHeader: string): Secrecy {
  return name.toLowerCase() === keyHeader ? 'data' : secrecyOfField(`x-${name}`);
}

export function isCredentialName(name: string): boolean {
  return secrecyOfField(name) !== 'data';
}

/** Tells credentials apart without giving one away. */
export function digestOf(credential: string): string {
  return createHash('sha256').update(`ratebatch\n${credential}`).digest('hex').slice(0, 12);
}

/** Whom a quota belongs to: the credentials in a request's headers, however the flags spelt them, or else its others. */
export function quotaOwnerOf(inHeaders: readonly string[], others: readonly string[]): string {
  const owner = inHeaders.toSorted().join('\n') || others.join('\n');
  return owner && digestOf(owner);
}

/** The texts to mask for these credentials. */
export function secretsOf(credentials: readonly string[]): string[] {
  const pieces = new Set(credentials.flatMap(piecesOf));
  return [...pieces].filter((piece) =>
    piece.length >= MIN_SECRET_LENGTH ? !WHOLE_ORIGIN.test(piece) : SHORT_SECRET.test(piece),
  );
}

/** A credential and the parts of it that are secret by themselves. */
function piecesOf(credential: string): string[] {
  const pieces = [credential, credential.trim()];
  const [, scheme, token] = /^([a-z][\w-]*) +(\S.*)$/i.exec(credential) ?? [];
  if (token) pieces.push(token);
  if (token && scheme?.toLowerCase() === 'basic') pieces.push(...loginPieces(Buffer.from(token, 'base64').toString()));
  // The values in `session=abc; theme=dark` and `Token token="abc"`.
  for (const [, value] of credential.matchAll(/(?:^|[;, ])[\w.-]+="?([^=;,"\s][^;,"\s]*)/g))
    if (value) pieces.push(value);
  return pieces;
}

function loginPieces(login: string): string[] {
  const [user = '', password = ''] = login.split(/:(.*)/s);
  // Many APIs take their key as the user name, with no password or a dummy.
  const userIsKey = password.length < MIN_SECRET_LENGTH || /^[\w-]{20,}$/.test(user);
  return userIsKey ? [login, password, user] : [login, password];
}
