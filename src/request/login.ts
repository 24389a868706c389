import { cutAt, type Part, type Template, type TemplateReader } from './template.js';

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
  const user = read(userText);
  const password = read(passwordText ?? '');
  const colon: Part[] = passwordText === undefined ? [] : [{ kind: 'text', source: ':' }];
  reader.markCells(password);
  // Beside a password that is filled in, the user is a name, which tells rows apart. Otherwise it may be the key.
  if (password.some((part) => part.kind === 'cell' || part.kind === 'env'))
    return [...user, ...colon, ...reader.markTyped(password)];
  reader.markCells(user);
  if ((passwordText ?? '').length <= 1) return [...reader.markTyped(user), ...colon, ...reader.markTyped(password)];
  // Such a user is not stored, but neither is it masked in replies, where it is often an address.
  const hidden = user.map((part): Part => (part.kind === 'text' ? { kind: 'typed', source: part.source } : part));
  return [...hidden, ...colon, ...reader.markTyped(password)];
}

export function basicAuthorization(login: string): string {
  return `Basic ${Buffer.from(login.includes(':') ? login : `${login}:`).toString('base64')}`;
}
