import type { Request } from '../../exchange.js';
import { isCredentialHeader } from '../../request/headers.js';
import { basicAuthorization } from '../../request/login.js';
import type { Env } from '../../request/template.js';
import { quotaOwnerOf, secretsOf } from '../../secrets/credentials.js';
import { mask } from '../../secrets/mask.js';

/**
 * The coordinator builds requests with a random word in place of each `{{env.NAME}}`, and a worker puts its own value
 * there. So no credential passes through Redis, and no cell can ask for one, since none can know the word.
 */
export interface StandIns {
  /** By the variable's name. */
  readonly words: Readonly<Record<string, string>>;
  /** How a value is written in a body. */
  readonly bodyEscape: 'json' | 'url' | 'none';
}

export interface Filled {
  readonly request: Request;
  /** As a job has it, so that workers share a budget with plain runs. */
  readonly credential: string;
  /**
   * Takes the credentials out of a reply's text, or its bytes read one to a character. A link that repeats one keeps
   * its stand-in, and so still works.
   */
  hide(text: string): string;
}

const ESCAPES = {
  json: (value: string): string => JSON.stringify(value).slice(1, -1),
  url: encodeURIComponent,
  none: String,
};

/** The login in a Basic header, or else the value as it is. */
function unwrapped(headerValue: string): string {
  const [, login] = /^Basic ([A-Za-z\d+/]+=*)$/.exec(headerValue) ?? [];
  return login === undefined ? headerValue : Buffer.from(login, 'base64').toString();
}

/** As text, and as their bytes read one to a character. */
function inBothForms(secrets: readonly string[]): string[] {
  return [...new Set([...secrets, ...secrets.map((secret) => Buffer.from(secret).toString('latin1'))])];
}

export function fillIn(
  given: Omit<Request, 'secrets'>,
  { words, bodyEscape }: StandIns,
  env: Env,
  keyHeader: string,
): Filled {
  const used = new Map<string, string>();
  const fill = (text: string, encode: (value: string) => string = String): string =>
    Object.entries(words).reduce(
      (filled, [name, word]) =>
        filled.replaceAll(word, () => {
          used.set(word, env[name] ?? '');
          return encode(env[name] ?? '');
        }),
      text,
    );
  const fillHeader = (value: string): string => {
    const login = unwrapped(value);
    return login !== value && fill(login) !== login ? basicAuthorization(fill(login)) : fill(value).trim();
  };
  const entries = Object.entries(given.headers).map(([name, value]) => [name, fillHeader(value)] as const);
  const path = fill(given.path, ESCAPES.url);
  const body = given.body && fill(given.body, ESCAPES[bodyEscape]);

  const inHeaders = entries.filter(([name]) => isCredentialHeader(name, keyHeader)).map(([, value]) => value);
  const secrets = secretsOf([...inHeaders, ...used.values()]);
  const withWords = (text: string): string =>
    [...used].reduce((hidden, [word, value]) => mask(hidden, inBothForms(secretsOf([value])), word), text);
  return {
    request: { ...given, path, body, headers: Object.fromEntries(entries), secrets },
    credential: quotaOwnerOf(inHeaders, [...new Set(used.values())].sort()),
    hide: (text) => mask(withWords(text), inBothForms(secrets)),
  };
}
