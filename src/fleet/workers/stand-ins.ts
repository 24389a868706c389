import type { Request } from '../../exchange.js';
import { isCredentialHeader } from '../../request/headers.js';
import { basicAuthorization } from '../../request/login.js';
import type { Env } from '../../request/template.js';
import { digestOf, secretsOf } from '../../secrets/credentials.js';
import { MASK } from '../../secrets/mask.js';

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
   * Takes the credentials out of a reply's text. A link that repeats one keeps its stand-in, and so still works.
   * `latin1` is for bytes that have been read one to a character.
   */
  hide(text: string, encoding?: 'latin1'): string;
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
  const owner = (inHeaders.length > 0 ? inHeaders : [...new Set(used.values())]).sort().join('\n');
  const secrets = secretsOf([...inHeaders, ...used.values()]);
  const wordFor = (secret: string): string =>
    [...used].find(([, value]) => Object.values(ESCAPES).some((encode) => encode(value) === secret))?.[0] ?? MASK;
  return {
    request: { ...given, path, body, headers: Object.fromEntries(entries), secrets },
    credential: owner && digestOf(owner),
    hide: (text, encoding) =>
      secrets.reduce(
        (hidden, secret) => hidden.replaceAll(Buffer.from(secret).toString(encoding), () => wordFor(secret)),
        text,
      ),
  };
}
