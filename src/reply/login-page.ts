import type { Request } from '../exchange.js';
import type { ReplyBody } from './reply-body.js';

const PASSWORD_FIELD = /<input\b[^<>]*\stype\s*=\s*["']?password\b/i;
const LOGIN_WORD =
  /(?<![a-z])(?:log[-_]?[io]n|sign[-_]?[io]n|sso|saml2?|oauth2?|auth|authenticate|authorize|sessions?\/new)(?![a-z])/gi;

export function hasPasswordField({ format, text }: ReplyBody): boolean {
  return format === 'html' && PASSWORD_FIELD.test(text);
}

/** Whether the redirects that began with `first` have led to a login page. `last` got `body`. */
export function isLoginRedirect(first: Request, last: Request, body: ReplyBody): boolean {
  if (body.format !== 'html') return false;
  // On auth.example, or under /sso/, every address has such a word.
  const ownWords = loginWordsIn(first);
  const speaksOfLogin = loginWordsIn(last).some((word) => !ownWords.includes(word));
  return speaksOfLogin || hasPasswordField(body) || returnsTo(first, last);
}

function loginWordsIn({ origin, path }: Request): string[] {
  const address = origin + path.replace(/\?.*/s, '');
  return address.replace(/([a-z])([A-Z])/g, '$1-$2').match(LOGIN_WORD) ?? [];
}

/** As in `?next=/orders` or `?rd=https://api.example/orders`. */
function returnsTo(first: Request, last: Request): boolean {
  const ours = new URL(first.origin + first.path);
  const query = new URL(last.origin + last.path).searchParams;
  return [...query.values()].some((value) => {
    const target = /^(?:\/|https?:)/.test(value) ? URL.parse(value, ours.href) : null;
    return target?.hostname === ours.hostname && target.pathname === ours.pathname;
  });
}
