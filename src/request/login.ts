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
  reader.markCells([...user, ...password]);
  const colon: Part[] = passwordText === undefined ? [] : [{ kind: 'text', source: ':' }];
  // A name typed beside a password is no secret. Alone, or with a dummy password, it is the key.
  const isName = password.some((part) => part.kind !== 'text') || (passwordText ?? '').length > 1;
  return [...(isName ? user : reader.markTyped(user)), ...colon, ...reader.markTyped(password)];
}

export function basicAuthorization(login: string): string {
  return `Basic ${Buffer.from(login.includes(':') ? login : `${login}:`).toString('base64')}`;
}
