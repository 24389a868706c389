import { namedValues } from '../request/body/body.js';
import { cutAt, holdsTypedValue, outline } from '../request/template.js';
import { isCredentialName, secrecyOfHeader, secrecyOfParameter } from '../secrets/credentials.js';
import { textOfValue } from '../text/json-text.js';
import { type JobRequest, mapJson } from './job-request.js';

/** In a run such a header may well be data, but a value that a browser copied belongs to its user's login. */
const BROWSER_SECRET = /csrf|xsrf|session/i;
/** A shell sets these itself, so a job would send their values without a word. */
const SHELL_VARIABLES = ['PWD', 'USER', 'PATH', 'HOME'];

export interface WithVariables {
  readonly request: JobRequest;
  /** Each variable that the request needs, with the look of its value, like `Bearer ...`. */
  readonly variables: ReadonlyMap<string, string>;
}

/** Puts a variable in the place of each typed credential, named after its header, parameter or field. */
export function withVariables(typed: JobRequest, known: WithVariables['variables'] = new Map()): WithVariables {
  const variables = new Map<string, string>();
  for (const [, name = ''] of JSON.stringify(typed).matchAll(/\{\{\s*env\.(\w+)/g)) {
    variables.set(name, known.get(name) ?? '...');
  }
  const namesByValue = new Map<string, string>();

  function variableFor(label: string, value: string, look = '...'): string {
    const words =
      label
        .replace(/([a-z\d])([A-Z])/g, '$1_$2')
        .toUpperCase()
        .match(/[A-Z\d]+/g) ?? [];
    const stem = words.join('_').replace(new RegExp(`^(?=\\d|(${SHELL_VARIABLES.join('|')})$)`), 'API_');
    let name = namesByValue.get(value) ?? stem;
    for (let count = 2; !namesByValue.has(value) && variables.has(name); count++) name = `${stem}_${count}`;
    namesByValue.set(value, name);
    variables.set(name, look);
    return `{{env.${name}}}`;
  }

  function secret(label: string, value: string, look?: string): string {
    // Docs often show a variable in single quotes, where a shell would not fill it in.
    const [, before = '', name] = /^((?:\w+ )?)\$\{?([A-Z][A-Z\d_]*)\}?$/.exec(value) ?? [];
    if (name === undefined) return holdsTypedValue(outline(value)) ? variableFor(label, value, look) : value;
    variables.set(name, '...');
    return `${before}{{env.${name}}}`;
  }

  function pair(text: string, isCredential = isCredentialName): string {
    const [name, value] = cutAt(text, '=');
    if (value === undefined || value.startsWith('@')) return text;
    return `${name}=${isCredential(name) ? secret(name, value) : withoutLogin(value)}`;
  }

  function login(text: string): string {
    const [user, password] = cutAt(text, ':');
    // Many APIs take their key as the user name, with no password or a dummy.
    if (/^(x|api_token)?$/i.test(password ?? 'asked')) return `${secret('API_KEY', user)}:${password}`;
    const shownUser = /^[\w-]{20,}$|^\$/.test(user) ? secret('API_USER', user) : user;
    return `${shownUser}:${password === undefined ? variableFor('PASSWORD', '') : secret('PASSWORD', password)}`;
  }

  function withoutLogin(text: string): string {
    return text.replace(/(?<=:\/\/)[^/?#\s]+(?=@)/g, (found) => login(found.includes(':') ? found : `${found}:`));
  }

  function url(text: string): string {
    const [path, query] = cutAt(withoutLogin(text), '?');
    const isCredential = (name: string): boolean => secrecyOfParameter(name) !== 'data';
    return query === undefined
      ? path
      : `${path}?${query
          .split('&')
          .map((each) => pair(each, isCredential))
          .join('&')}`;
  }

  function header(text: string): string {
    const [name, spaced = ''] = cutAt(text, ':');
    const value = spaced.trim();
    if (secrecyOfHeader(name, 'idempotency-key') === 'data' && !BROWSER_SECRET.test(name))
      return `${name}: ${/^https?:\/\//.test(value) ? url(value) : value}`;
    if (/^cookie$/i.test(name) && value.includes('{{')) {
      return `${name}: ${value
        .split(/; */)
        .map((cookie) => pair(cookie, () => true))
        .join('; ')}`;
    }
    const scheme = /^(Bearer|Basic|Token|Bot) /i.exec(value)?.[0] ?? '';
    return `${name}: ${secret(name, value, /^cookie$/i.test(name) ? 'NAME=...' : `${scheme}...`)}`;
  }

  function leaf(json: string, path: readonly string[]): string {
    const value = textOfValue(json);
    const name = path.findLast(isCredentialName);
    const changed = name === undefined ? withoutLogin(value) : secret(name, value);
    if (changed === value) return json;
    return JSON.stringify(json.startsWith('"') ? changed : changed.replace(/\}\}$/, '|number}}'));
  }

  function body(typedText: string): string {
    const text = withoutLogin(typedText);
    let [changed, from] = ['', 0];
    for (const { name, start, end } of namedValues(text)) {
      if (!isCredentialName(name)) continue;
      changed += text.slice(from, start) + secret(name, text.slice(start, end));
      from = end;
    }
    return changed + text.slice(from);
  }

  const request: JobRequest = {
    ...typed,
    url: typed.url && url(typed.url),
    header: typed.header?.map(header),
    user: typed.user && login(typed.user),
    json: typed.json === undefined || typed.json.startsWith('@') ? typed.json : mapJson(typed.json, leaf),
    form: typed.form?.map((field) => pair(field)),
    multipart: typed.multipart?.map((field) => pair(field)),
    body: typed.body && body(typed.body),
  };
  return { request, variables };
}
