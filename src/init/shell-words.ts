import { split } from 'shlex';
import { RatebatchError } from '../errors.js';

/** An escape, a quoted stretch, a placeholder, a comment, or a stretch or sign that stands bare. */
const PIECE =
  /\\.|\$'(?:\\.|[^'\\])*'|'[^']*'|"(?:\\.|[^"\\])*"|\{\{[^{}'"\n]*\}\}|(?<=^|\s)#.*?(?=\n|$)|\$\{[^}]*\}|\$\w+|\$\(|./gs;
const IN_DOUBLE_QUOTES = /\\.|\$\{[^}]*\}|\$\w+|\$\(|`/gs;
const OPERATORS: Readonly<Record<string, string>> = {
  '|': 'a pipe (|). Remove it and what follows; use "pick" in place of jq',
  '&': 'an & outside quotes. Give one command, with its URL in quotes',
  ';': 'a ; outside quotes. Give one command',
  '<': "a < outside quotes. Put a body in -d '...', and replace a sample like <ID> with {{Column}}",
  '>': 'a > outside quotes. Remove it and what follows',
  '(': 'a ( outside quotes. Put that word in quotes',
  ')': 'a ) outside quotes. Put that word in quotes',
  "'": "a quote (') that is not closed",
  '"': 'a quote (") that is not closed',
};

/** The words that bash would make of a command, with `$NAME` as `{{env.NAME}}`. Nothing is run or looked up. */
export function shellWords(command: string): string[] {
  const text = command
    .replace(/\r\n?/g, '\n')
    .trim()
    .replace(/^[$%>] +/, '')
    .replace(/\s*[;\\]$/, '');
  // Spaces after a line's backslash come from copying a web page.
  const pieces = text.replace(/(?<=\s)\\[ \t]+\n/g, '\\\n').match(PIECE) ?? [];
  if (pieces.some((piece, at) => /^[\^`]$/.test(piece) && /^["\n]/.test(pieces[at + 1] ?? ''))) {
    throw curlError('is written for cmd or PowerShell. Use its form for bash, as "Copy as cURL (bash)" gives');
  }
  return split(pieces.map(expanded).join(''));
}

/** The piece as `split` can take it, which knows quotes and escapes but no expansions. */
function expanded(piece: string): string {
  if (Object.hasOwn(OPERATORS, piece)) throw curlError(`has ${OPERATORS[piece]}`);
  if (/^[“”‘’]$/.test(piece)) throw curlError('has curly quotes, as a word processor makes. Use straight ones');
  if (piece === '\u00a0') return ' ';
  if (piece.startsWith('#') && piece.length > 1) return '';
  if (piece.startsWith('{{')) return `'${piece}'`;
  if (!piece.startsWith('"')) return piece.startsWith("$'") ? piece : variable(piece);
  return piece.replace(IN_DOUBLE_QUOTES, (found) => (/^\\[$`]$/.test(found) ? found.slice(1) : variable(found)));
}

function variable(piece: string): string {
  if (piece === '$(' || piece === '`') {
    throw curlError(
      'has $(...) or `...`, which would run another command, and a pasted one is never run. Write {{env.NAME}} or a column there',
    );
  }
  if (!/^\$./s.test(piece)) return piece;
  const name = /^\$\{?([A-Za-z_]\w*)\}?$/.exec(piece)?.[1];
  if (name === undefined) throw curlError('has a $ that is not a plain $NAME. Put it in single quotes if it is text');
  return `{{env.${name}}}`;
}

/** No message repeats the command, which may hold a credential. */
export function curlError(problem: string): RatebatchError {
  return new RatebatchError(`The curl command ${problem}.`, { code: 'bad-option', option: 'curl' });
}
