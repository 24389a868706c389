import type { Row } from '../input/row.js';
import { digestOf } from '../secrets/credentials.js';
import { type Scope, scopeOf } from './fill.js';
import type { CellMasks } from './masking.js';
import { unlessFault } from './row-fault.js';
import { type RowSetting, textOf } from './row-settings.js';

/** What people and the journal call a row and its group. None of it holds a credential, and a broken row has none. */
export class RowLabels {
  readonly masks: CellMasks;
  /** The keys of the columns that an id is made of. */
  readonly idKeys: ReadonlySet<string>;
  readonly #id: RowSetting | undefined;
  readonly #group: RowSetting | undefined;

  constructor(id: RowSetting | undefined, group: RowSetting | undefined, masks: CellMasks) {
    this.masks = masks;
    this.#id = id;
    this.#group = group;
    const keys = id?.template?.flatMap((part) => (part.kind === 'cell' ? [part.key, part.path?.[0] ?? part.key] : []));
    this.idKeys = new Set([...(keys ?? []), ...(id?.column ? [id.column.key] : [])]);
  }

  id(row: Row, masks = this.masks): string | undefined {
    return isGiven(this.#id, row) ? labelOf(this.#id, scopeOf(masks.masked(row), 'shown')) : undefined;
  }

  group(row: Row): string | undefined {
    return isGiven(this.#group, row) ? this.key(this.#group, scopeOf(row, 'shown')) : undefined;
  }

  /** Groups and quota keys are stored and shown, so one that holds a credential is replaced by its digest. */
  key(setting: RowSetting, scope: Scope): string | undefined {
    const key = labelOf(setting, scope);
    const isFitToShow =
      key === undefined || key === labelOf(setting, scopeOf(this.masks.masked(scope.row), 'shown', scope.picks));
    return isFitToShow ? key : digestOf(key);
  }
}

function labelOf(setting: RowSetting, scope: Scope): string | undefined {
  return unlessFault(() => textOf(setting, scope));
}

function isGiven(setting: RowSetting | undefined, row: Row): setting is RowSetting {
  return (
    setting?.template !== undefined || (setting?.column !== undefined && row.shape.indexOf(setting.column.key) >= 0)
  );
}
