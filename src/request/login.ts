import { cutAt, isPlaceholder, type Part, type Template } from './template.js';
import type { TemplateReader } from './template-reader.js';

/** `USER:PASS`, from `--user` or a URL. `decode` undoes the escaping of what was typed. */
export function readLogin(
  text: string,
  flag: string,
  reader: TemplateReader,
  decode: (text: string) => string = String,
): Template {
  const [userText, passwordText] = cutAt(text, ':');
  const read = (piece: string): Template =>
    reader.read(piece, flag).map((part) => (part.kind === 'text' ? { ...part, source: decode(part.source) } : part));
  const secret = (template: Template): Template => {
    reader.markCells(template, 'credential');
    return reader.markTyped(template, 'credential');
  };
  const user = read(userText);
  const password = secret(read(passwordText ?? ''));
  const rest: Part[] = passwordText === undefined ? [] : [{ kind: 'text', source: ':' }, ...password];
  for (const part of user) if (part.kind === 'env') part.inCredentialPlace = true;
  // Beside a password that is filled in, the user is a name, which tells rows apart. Otherwise it may be the key.
  if (password.some(isPlaceholder)) return [...user, ...rest];
  if ((passwordText ?? '').length <= 1) return [...secret(user), ...rest];
  // Such a user is not stored, but neither is it masked in replies, where it is often an address.
  secret(user.filter(isPlaceholder));
  return [...user.map((part): Part => (part.kind === 'text' ? { ...part, kind: 'credential' } : part)), ...rest];
}

export function basicAuthorization(login: string): string {
  return `Basic ${Buffer.from(login.includes(':') ? login : `${login}:`).toString('base64')}`;
}
