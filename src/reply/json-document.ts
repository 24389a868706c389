import { compact, isContainer, isJson, type Members, membersOf } from '../text/json-text.js';

/** A member's name, or an element's index, which counts from the end if negative. */
export type Key = string | number;

/** Valid JSON, taken apart only as far as it is asked about. Its parts are slices of the text, so no digit is lost. */
export class JsonDocument {
  /** With no space around it. */
  readonly text: string;
  #value: unknown;
  #members: Members | undefined;
  #places: Map<string, number> | undefined;
  #children: JsonDocument[] | undefined;

  /** `json` must be valid. */
  constructor(json: string) {
    this.text = json.trim();
  }

  /** Nothing if the text is not JSON. */
  static read(text: string): JsonDocument | undefined {
    return isJson(text) ? new JsonDocument(text) : undefined;
  }

  /** For looking only: long numbers come out rounded. */
  get value(): unknown {
    if (this.#value === undefined) this.#value = JSON.parse(this.text);
    return this.#value;
  }

  get isList(): boolean {
    return this.text.startsWith('[');
  }

  /** The text without its optional spaces. */
  get json(): string {
    return compact(this.text);
  }

  /** The names of an object's members, in order. */
  get names(): readonly string[] {
    return this.isList ? [] : this.#split().names;
  }

  /** The values of an object or a list, in order. */
  get children(): readonly JsonDocument[] {
    this.#children ??= this.#split().values.map((json) => new JsonDocument(json));
    return this.#children;
  }

  at(key: Key): JsonDocument | undefined {
    if (typeof key === 'number') return this.isList ? this.children.at(key) : undefined;
    // Of two members with one name the last counts, as in `JSON.parse`.
    this.#places ??= new Map(this.names.map((name, place) => [name, place]));
    const place = this.#places.get(key);
    return place === undefined ? undefined : this.children[place];
  }

  descend(keys: readonly Key[]): JsonDocument | undefined {
    return keys.reduce<JsonDocument | undefined>((parent, key) => parent?.at(key), this);
  }

  #split(): Members {
    this.#members ??= isContainer(this.text) ? membersOf(this.text) : { names: [], values: [] };
    return this.#members;
  }
}
