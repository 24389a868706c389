import type { Effect } from '../exchange.js';
import { isBlank } from '../input/row.js';
import { isPending, type Scope, valueFor } from './fill.js';
import { checked, headerNameOf } from './headers.js';
import type { OwnStepOptions, RequestOptions } from './options.js';
import type { RequestTemplate } from './request-template.js';
import { RowFault } from './row-fault.js';
import { type RowSetting, readSetting, sourceOf, textOf } from './row-settings.js';
import { isPlaceholder, type Placeholder, placeOf, varies } from './template.js';
import type { TemplateReader } from './template-reader.js';

const FLAG = '--idempotency-key';

/** The idempotency key that a row brings: its column comes first, then a header, which may be a cell too, then the flag. */
export class OwnKey {
  /** The placeholders of the flag. */
  readonly parts: readonly Placeholder[];
  /** A flag gives it as a header. */
  readonly isHeader: boolean;
  /** A step has it from the top level. */
  readonly isInherited: boolean;
  readonly #setting: RowSetting | undefined;
  readonly #keyHeader: string;
  readonly #stepName: string | undefined;

  constructor(
    options: RequestOptions,
    own: OwnStepOptions | undefined,
    request: RequestTemplate,
    reader: TemplateReader,
  ) {
    const { readsColumns, keyHeader } = request;
    const hasHeader = ({ header = [] }: RequestOptions): boolean => header.map(headerNameOf).includes(keyHeader);
    this.#setting = readSetting(readsColumns && 'idempotency_key', FLAG, options.idempotencyKey, reader);
    this.#keyHeader = keyHeader;
    this.#stepName = own?.name;
    this.parts = this.#setting?.template?.filter(isPlaceholder) ?? [];
    this.isHeader = hasHeader(options);
    this.isInherited = own !== undefined && (this.isHeader ? !hasHeader(own) : own.idempotencyKey === undefined);
  }

  /** An inherited key gets the step's name, since the server would take two steps under one key for one request. */
  of(scope: Scope, inHeader: string | undefined, effect: Effect): string | undefined {
    const key = this.#setting ? this.#from(this.#setting, scope, inHeader) : inHeader;
    if (key === undefined || !this.isInherited) return key;
    return effect === 'read' ? undefined : `${key}-${this.#stepName}`;
  }

  #from(setting: RowSetting, scope: Scope, inHeader: string | undefined): string | undefined {
    const key = textOf(setting, scope);
    if (key === undefined) return inHeader;
    const source = sourceOf(setting, scope);
    const parts = source === setting.where ? this.parts.filter(varies) : [];
    if (parts.length > 0 && parts.every((part) => !isPending(part, scope) && isBlank(valueFor(part, scope)))) {
      const harm = "so the key would not be this row's own";
      throw new RowFault('bad-value', `${placeOf(FLAG, parts)} is blank, ${harm}. Fill it in.`);
    }
    return inHeader !== undefined && source === setting.where ? inHeader : checked(this.#keyHeader, key, source);
  }
}
