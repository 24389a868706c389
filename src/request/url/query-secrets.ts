import { type Secrecy, secrecyOfField, secrecyOfParameter } from '../../secrets/credentials.js';
import { MASK } from '../../secrets/mask.js';
import { remembering } from '../remembering.js';
import { percentDecoded } from './address.js';

/** A credential in a query or a form, still percent-encoded. */
interface SecretField {
  readonly name: string;
  readonly value: string;
  /** Where the value begins in the text. */
  readonly at: number;
}

const NONE: readonly SecretField[] = [];

/** Finds the credentials in a query or a form that a cell or a reply gave whole. */
class SecretFields {
  readonly #isSecret: (name: string) => boolean;
  readonly #startIn: (text: string) => number;

  /** `startIn` gives where the fields begin, or -1. */
  constructor(secrecyOf: (name: string) => Secrecy, startIn: (text: string) => number) {
    this.#isSecret = remembering((name) => secrecyOf(percentDecoded(name)) !== 'data');
    this.#startIn = startIn;
  }

  find(text: string): readonly SecretField[] {
    let found = NONE;
    for (let start = this.#startIn(text); start >= 0; start = text.indexOf('&', start) + 1 || -1) {
      const at = text.indexOf('=', start) + 1;
      if (at === 0) break;
      const name = text.slice(start, at - 1);
      const value = this.#isSecret(name) && !name.includes('&') && /^[^&#]+/.exec(text.slice(at))?.[0];
      if (value) found = [...found, { name, value, at }];
    }
    return found;
  }

  /** A placeholder that is shown in a credential's place stays. */
  mask(text: string): string {
    if (!text.includes('=')) return text;
    return this.find(text).reduceRight(
      (masked, { value, at }) =>
        /^\{\{[^{}]*\}\}$/.test(value) ? masked : masked.slice(0, at) + MASK + masked.slice(at + value.length),
      text,
    );
  }
}

/** For a URL or a path. */
export const QUERY_SECRETS = new SecretFields(secrecyOfParameter, (url) => url.indexOf('?') + 1 || -1);

/** For a body, which has none unless it is a form. */
export const FORM_SECRETS = new SecretFields(secrecyOfField, (body) => (looksLikeForm(body) ? 0 : -1));

export function looksLikeForm(body: string): boolean {
  return /^[\w.%[\]-]+=\S*$/.test(body);
}
