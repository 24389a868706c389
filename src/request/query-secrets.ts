import { MASK } from '../secrets/mask.js';
import { percentDecoded } from './address.js';
import { remembering } from './remembering.js';
import { secrecyOfField, secrecyOfParameter } from './secrecy.js';

const FIELD = /(?<=^|&)([^=&]+)=([^&]+)/g;

/** Finds the credentials in a query or a form that a cell or a reply gave whole. */
class SecretFields {
  readonly #isSecret: (name: string) => boolean;
  readonly #span: (text: string) => readonly [start: number, end: number] | undefined;

  constructor(isSecret: (name: string) => boolean, span: (text: string) => [number, number] | undefined) {
    this.#isSecret = remembering((name) => isSecret(percentDecoded(name)));
    this.#span = span;
  }

  /** Each `[name, value]`, still percent-encoded. */
  find(text: string): [name: string, value: string][] {
    const span = this.#span(text);
    if (!span) return [];
    const found: [string, string][] = [];
    for (const field of text.slice(span[0], span[1]).split('&')) {
      const at = field.indexOf('=');
      if (at > 0 && at < field.length - 1 && this.#isSecret(field.slice(0, at)))
        found.push([field.slice(0, at), field.slice(at + 1)]);
    }
    return found;
  }

  /** A placeholder that is shown in a credential's place stays. */
  mask(text: string): string {
    const span = this.find(text).length > 0 && this.#span(text);
    if (!span) return text;
    const masked = (field: string, name: string, value: string): string =>
      this.#isSecret(name) && !/^\{\{[^{}]*\}\}$/.test(value) ? `${name}=${MASK}` : field;
    return text.slice(0, span[0]) + text.slice(...span).replace(FIELD, masked) + text.slice(span[1]);
  }
}

/** For a URL or a path. */
export const QUERY_SECRETS = new SecretFields(
  (name) => secrecyOfParameter(name) !== 'data',
  (url) => {
    const start = url.indexOf('?') + 1;
    const end = start === 0 ? 0 : url.indexOf('#', start);
    return start === 0 ? undefined : [start, end < 0 ? url.length : end];
  },
);

/** For a body, which has none unless it is a form. */
export const FORM_SECRETS = new SecretFields(
  (name) => secrecyOfField(name) !== 'data',
  (body) => (looksLikeForm(body) ? [0, body.length] : undefined),
);

export function looksLikeForm(body: string): boolean {
  return /^[\w.%[\]-]+=\S*$/.test(body);
}
