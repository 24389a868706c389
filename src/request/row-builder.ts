import { defaultEffect } from '../exchange.js';
import { isBlank, type Row } from '../input/row.js';
import { digestOf, scrub } from '../secrets/secrets.js';
import { isContainer } from '../text/json-text.js';
import type { Address } from './address.js';
import { contentTypeOf, JSON_TYPE, usageOf } from './body.js';
import { cellOf, jsonOf, NO_ROW, placeOf, type Scope, viewOf } from './fill.js';
import { type HeaderSet, HeaderSets } from './header-sets.js';
import { checked } from './headers.js';
import { CellMasks, rowAsJson } from './masking.js';
import type { PreparedRow, ShownRow } from './prepared-row.js';
import { isFixed, type RequestTemplate, type Setting } from './request-template.js';
import { attempt, blameFlags, RowFault } from './row-fault.js';
import { fillSavePath } from './save-path.js';
import { amountOf, methodOf, sourceOf, textOf } from './settings.js';
import type { ShownAddress } from './target.js';
import type { ColumnRef } from './template.js';

/** The request that a row makes. */
export interface Draft {
  readonly method: string;
  readonly address: Address;
  readonly headerSet: HeaderSet;
  readonly body: string | undefined;
}

const BODY_COLUMN: ColumnRef = { name: 'body', key: 'body' };

/** Turns rows into jobs, by one plan. A problem with a row is thrown as a `RowFault`. */
export class RowBuilder {
  readonly masks: CellMasks;
  readonly #plan: RequestTemplate;
  readonly #headerSets: HeaderSets;

  constructor(plan: RequestTemplate) {
    this.#plan = plan;
    this.#headerSets = new HeaderSets(plan);
    this.masks = new CellMasks(plan);

    blameFlags(() => {
      if (isFixed(plan.method)) methodOf(plan.method, NO_ROW, false);
      for (const amount of [plan.cost, plan.tokens]) if (isFixed(amount)) amountOf(amount, NO_ROW, 'bad-flag');
    });
  }

  draft(scope: Scope): Draft {
    const { row } = scope;
    if (row.fault) throw new RowFault(row.fault.code, row.fault.message);
    const plan = this.#plan;
    const cell = this.#bodyCell(row);
    const body = cell ?? plan.body?.fill(scope);
    const method = methodOf(plan.method, scope, cell !== undefined || plan.body !== undefined);
    const address = plan.target.address(scope);
    const contentType = body === undefined ? undefined : this.#contentType(scope, body, cell !== undefined);
    return { method, address, headerSet: this.#headerSets.of(scope, address.login, contentType), body };
  }

  /** The texts by which the request is recognised. */
  identity(row: Row, { method, address, headerSet, body }: Draft): string[] {
    const { target, bodyHasCredentials, body: template } = this.#plan;
    const plainBody =
      bodyHasCredentials && this.#bodyCell(row) === undefined ? template?.fill(viewOf(row, 'identity')) : body;
    return [method, address.origin, target.identityPath(row, address), headerSet.identity, plainBody ?? ''];
  }

  /** An id is shown to people, so it holds no credential. */
  id(row: Row): string | undefined {
    return isGiven(this.#plan.id, row) ? labelOf(this.#plan.id, viewOf(this.masks.shown(row), 'shown')) : undefined;
  }

  group(row: Row): string | undefined {
    return this.#key(this.#plan.group, row, 'shown');
  }

  job(scope: Scope, { method, address, headerSet, body }: Draft): PreparedRow {
    const plan = this.#plan;
    const { headers, secrets, credential, contentLength } = headerSet;
    if (contentLength !== undefined && contentLength !== String(Buffer.byteLength(body ?? ''))) {
      throw new RowFault(
        'bad-header',
        "its Content-Length header is not the body's length. Remove it: it is worked out for you.",
      );
    }
    const { shownOrigin, shownPath } = this.#shownAddress(scope.row, address);
    const { model, tokens } = usageOf(body);
    return {
      idempotent: plan.idempotent || this.#ownKey(scope, headerSet.ownKey) !== undefined,
      foreign: false,
      request: {
        method,
        effect: defaultEffect(method),
        origin: address.origin,
        path: address.path,
        headers,
        body,
        shownOrigin,
        shownPath,
        secrets,
      },
      id: this.id(scope.row),
      ownKey: this.#ownKey(scope, headerSet.ownKey),
      group: this.group(scope.row),
      cost: amountOf(plan.cost, scope, 'bad-cost'),
      tokens: amountOf(plan.tokens, scope, 'bad-tokens') ?? tokens,
      quotaKey: this.#key(plan.quotaKey, scope.row, 'sent'),
      model: model && scrub(model, secrets),
      credential,
      savePath: plan.save && fillSavePath(plan.save, scope),
    };
  }

  /** Its cells are in the row's own order. */
  shown(row: Row): ShownRow {
    const plan = this.#plan;
    const scope = viewOf(row, 'sent');
    const masked = this.masks.shown(row);
    const method = attempt(() =>
      methodOf(plan.method, scope, plan.body !== undefined || this.#bodyCell(row) !== undefined),
    );
    const address = attempt(() => this.#shownAddress(row, plan.target.address(scope)));
    return {
      id: this.id(row) ?? null,
      method: row.fault || method instanceof RowFault ? null : method,
      url: row.fault || address instanceof RowFault ? null : address.shownOrigin + address.shownPath,
      inputJson: rowAsJson(masked),
      cells: masked.cells,
    };
  }

  #shownAddress(row: Row, address: Address): ShownAddress {
    return this.#plan.target.shown(row, this.#plan.credentialCells.length > 0 ? this.masks.shown(row) : row, address);
  }

  #bodyCell(row: Row): string | undefined {
    const cell = this.#plan.readsColumns ? cellOf(row, BODY_COLUMN) : '';
    return isBlank(cell) ? undefined : cell;
  }

  #contentType(scope: Scope, body: string, isCell: boolean): string {
    if (!isCell) return this.#plan.body?.contentType ?? contentTypeOf(body, '--body', scope);
    return isContainer(jsonOf(scope.row, BODY_COLUMN) ?? '') ? JSON_TYPE : contentTypeOf(body, 'body', scope);
  }

  /** The key's own column comes first, then a header, which may be a cell too, and then the flag. */
  #ownKey(scope: Scope, inHeader: string | undefined): string | undefined {
    const setting = this.#plan.ownKey;
    const key = textOf(setting, scope);
    if (key === undefined) return inHeader;
    const source = sourceOf(setting, scope);
    const cells = source === setting.where ? (setting.template?.filter((part) => part.kind === 'cell') ?? []) : [];
    if (cells.length > 0 && cells.every((part) => isBlank(cellOf(scope.row, part)))) {
      throw new RowFault(
        'bad-value',
        `${placeOf(source, cells)} is blank, so the key would not be this row's own. Fill it in.`,
      );
    }
    return inHeader !== undefined && source === setting.where ? inHeader : checked(this.#plan.keyHeader, key, source);
  }

  /** Groups and quota keys are stored and shown, so one that holds a credential is replaced by its digest. */
  #key(setting: Setting, row: Row, view: Scope['view']): string | undefined {
    if (!isGiven(setting, row)) return undefined;
    const key = labelOf(setting, viewOf(row, view));
    const isFitToShow = key === undefined || key === labelOf(setting, viewOf(this.masks.shown(row), 'shown'));
    return isFitToShow ? key : digestOf(key);
  }
}

/** A row too broken to give the text has none. */
function labelOf(setting: Setting, scope: Scope): string | undefined {
  const text = attempt(() => textOf(setting, scope));
  return text instanceof RowFault ? undefined : text;
}

function isGiven({ template, column }: Setting, row: Row): boolean {
  return template !== undefined || (column !== undefined && row.shape.indexOf(column.key) >= 0);
}
