import type { Request } from '../exchange.js';
import { parsedJson } from '../text/json-text.js';

/** Whether the request itself sent a member of this name with this value. */
export type IsEcho = (name: string, value: unknown) => boolean;

/** Looks in the query, and in a form or at any depth of a JSON body. These are read only when it is first asked. */
export function echoesOf({ path, body = '' }: Pick<Request, 'path' | 'body'>): IsEcho {
  let sent: Set<string> | undefined;
  return (name, value) => {
    sent ??= membersSent(path, body);
    return sent.has(memberText(name, value));
  };
}

function membersSent(path: string, body: string): Set<string> {
  const json = parsedJson(body);
  const fields = [path.split('?')[1], json === undefined ? body : ''].flatMap((text) => [...new URLSearchParams(text)]);
  const sent = new Set(fields.map(([name, value]) => memberText(name, value)));
  const containers = [json];
  for (const container of containers) {
    if (typeof container !== 'object' || container === null) continue;
    for (const [name, value] of Object.entries(container)) {
      sent.add(memberText(name, value));
      containers.push(value);
    }
  }
  return sent;
}

/** A form has only text, so `false` and `"false"` are alike. */
function memberText(name: string, value: unknown): string {
  return `${name}\n${typeof value === 'string' ? value : JSON.stringify(value)}`;
}
