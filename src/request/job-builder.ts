import { createHash } from 'node:crypto';
import { isBlank, type Row } from '../input/row.js';
import type { Address } from './address.js';
import { contentTypeOf, usageOf } from './body.js';
import { cellOf, NO_ROW, type Scope, viewOf } from './fill.js';
import { type HeaderSet, HeaderSets } from './header-sets.js';
import { checked } from './headers.js';
import type { Job, ShownRow } from './job.js';
import { CellMasks, rowAsJson } from './masking.js';
import { isFixed, type Plan, type Setting } from './plan.js';
import { attempt, blameFlags, RowFault } from './row-fault.js';
import { fillSavePath } from './save-path.js';
import { scrub } from './secrets.js';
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
export class JobBuilder {
  readonly masks: CellMasks;
  readonly #plan: Plan;
  readonly #headerSets: HeaderSets;
  readonly #hidesQuotaKey: boolean;

  constructor(plan: Plan) {
    this.#plan = plan;
    this.#headerSets = new HeaderSets(plan);
    this.masks = new CellMasks(plan);
    this.#hidesQuotaKey = (plan.quotaKey.template ?? []).some((part) => part.kind === 'env');
    blameFlags(() => {
      if (isFixed(plan.method)) methodOf(plan.method, NO_ROW, false);
      for (const amount of [plan.cost, plan.tokens]) if (isFixed(amount)) amountOf(amount, NO_ROW, 'bad_flag');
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
    const fixedType = cell === undefined ? plan.body?.contentType : undefined;
    const contentType =
      body === undefined ? undefined : (fixedType ?? contentTypeOf(body, cell ? 'body' : '--body', scope));
    const headerSet = this.#headerSets.of(scope, address.login, contentType);
    if (headerSet.contentLength !== undefined && headerSet.contentLength !== String(Buffer.byteLength(body ?? ''))) {
      throw new RowFault(
        'bad_header',
        "its Content-Length header is not the body's length. Remove it: it is worked out for you.",
      );
    }
    return { method, address, headerSet, body };
  }

  /** The texts by which the request is recognised. */
  identity(row: Row, { method, address, headerSet, body }: Draft): string[] {
    const { target, credentials, body: template } = this.#plan;
    const scope = viewOf(row, 'identity');
    const plainBody = credentials.length > 0 && this.#bodyCell(row) === undefined ? template?.fill(scope) : body;
    return [method, address.origin, target.identityPath(row, address), headerSet.identity, plainBody ?? ''];
  }

  /** An id or a group. Both are shown to people, so they hold no credential; a row too broken to give one has none. */
  label(setting: Setting, row: Row): string | undefined {
    if (!setting.template && (!setting.column || row.shape.indexOf(setting.column.key) < 0)) return undefined;
    const text = attempt(() => textOf(setting, viewOf(this.masks.shown(row), 'shown')));
    return text instanceof RowFault ? undefined : text;
  }

  job(scope: Scope, { method, address, headerSet, body }: Draft): Job {
    const plan = this.#plan;
    const { headers, secrets, credential } = headerSet;
    const { shownOrigin, shownPath } = this.#shownAddress(scope.row, address);
    const { model, tokens } = usageOf(body);
    return {
      request: { method, origin: address.origin, path: address.path, headers, body, shownOrigin, shownPath, secrets },
      id: this.label(plan.id, scope.row),
      ownKey: this.#ownKey(scope, headerSet.ownKey),
      group: this.label(plan.group, scope.row),
      cost: amountOf(plan.cost, scope, 'bad_cost'),
      tokens: amountOf(plan.tokens, scope, 'bad_tokens') ?? tokens,
      quotaKey: this.#quotaKey(scope),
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
      id: this.label(plan.id, row) ?? null,
      method: row.fault || method instanceof RowFault ? null : method,
      url: row.fault || address instanceof RowFault ? null : address.shownOrigin + address.shownPath,
      inputJson: rowAsJson(masked),
      cells: masked.cells,
    };
  }

  #shownAddress(row: Row, address: Address): ShownAddress {
    return this.#plan.target.shown(row, this.#plan.credentialColumns.size > 0 ? this.masks.shown(row) : row, address);
  }

  #bodyCell(row: Row): string | undefined {
    const cell = this.#plan.readsColumns ? cellOf(row, BODY_COLUMN) : '';
    return isBlank(cell) ? undefined : cell;
  }

  #ownKey(scope: Scope, inHeader: string | undefined): string | undefined {
    const setting = this.#plan.ownKey;
    const key = textOf(setting, scope);
    if (key === undefined) return inHeader;
    const source = sourceOf(setting, scope);
    if (inHeader === undefined || inHeader === key) return checked(this.#plan.keyHeader, key, source);
    throw new RowFault(
      'bad_key',
      `${source} and the ${this.#plan.keyHeader} header give different keys. Keep one of them.`,
    );
  }

  /** Quota keys are stored and shown, so one made from a credential is replaced by its digest. */
  #quotaKey(scope: Scope): string | undefined {
    const setting = this.#plan.quotaKey;
    const key = textOf(setting, scope);
    if (key === undefined || (!this.#hidesQuotaKey && key === this.label(setting, scope.row))) return key;
    return createHash('sha256').update(`ratebatch quota\n${key}`).digest('hex').slice(0, 12);
  }
}
