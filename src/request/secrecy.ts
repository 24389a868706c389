import { isCredentialName } from '../secrets/credentials.js';

/**
 * What stands under a name. A `credential` is masked, and is no part of a row's identity. What is only `masked` still
 * counts in the identity: `secrets/` may learn new names, but that must not make finished rows look new.
 */
export type Secrecy = 'data' | 'masked' | 'credential';

/** For a field of a form or of JSON. */
export function secrecyOfField(name: string): Secrecy {
  if (isOutOfFingerprints(name)) return 'credential';
  return isCredentialName(name) ? 'masked' : 'data';
}

/** `key`, `appid` and `sig` are too common as fields to be credentials there, but in a query they nearly always are. */
export function secrecyOfParameter(name: string): Secrecy {
  return /^(key|appid|sig)$/i.test(name) ? 'credential' : secrecyOfField(name);
}

/** The row's own key is no credential, even under a name like `X-Request-Token`. */
export function secrecyOfHeader(name: string, keyHeader: string): Secrecy {
  return name.toLowerCase() === keyHeader ? 'data' : secrecyOfField(`x-${name}`);
}

// What follows is a part of the recipe of stored fingerprints, and must never change. New names go in `secrets/`.

const WORD =
  /^(auth|authentication|cookies?|credentials?|jwt|bearer|pwd)$|(authori[sz]ation|secret|password|passwd|passphrase|token)$/;
const KEY = new RegExp(
  '(api|access|secret|private|subscription|auth|app|application|license|licence|client|consumer|master|admin|service|' +
    'session|signing|functions|developer|security|account|user) ?key( |$)|^x .*key$|^pass$',
);
const DATA = new RegExp(
  '\\b(next|prev|previous|(next)?page|paging|pagination|continuation|cursor|sync|delta|scroll|max|stop) ?token|' +
    'idempoten|(partition|cache|routing|sort|dedupe?|deduplication|request|correlation|object|shard) key$|' +
    '(?<!secret) id$| (type|name|url|uri|count|limit|usage|budget|length|mode|method|scheme|version|consent|policy|status|' +
    'enabled|required|expiry|ttl|at|symbol|address|amount|rate|email)$',
);

function isOutOfFingerprints(name: string): boolean {
  const spaced = name.replace(/([a-z\d])([A-Z])/g, '$1 $2').toLowerCase();
  const words: string[] = spaced.match(/[a-z]+/g) ?? [];
  const phrase = words.join(' ');
  return !DATA.test(phrase) && (words.some((word) => WORD.test(word)) || KEY.test(phrase));
}
