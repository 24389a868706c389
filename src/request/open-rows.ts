import { RowFile } from '../input/row-file.js';
import { checkHeader, checkRows } from './check.js';
import { viewOf } from './fill.js';
import type { RowOptions } from './options.js';
import type { PreparedRows } from './prepared-row.js';
import { readRequestTemplate } from './request-template.js';
import { RowBuilder } from './row-builder.js';
import { withStandIns } from './saved-options.js';
import type { Env } from './template.js';

/** A problem with the flags or the file as a whole is a `RatebatchError`, from here or from `check`. */
export function openRows(path: string, options: RowOptions, env: Env): PreparedRows {
  const plan = readRequestTemplate(options.withoutCredentials ? withStandIns(options) : options, env);
  const builder = new RowBuilder(plan);
  const file = new RowFile(path, options, [...new Set(plan.cells.map(({ name }) => name))]);
  try {
    if (file.shape) checkHeader(file.shape, plan);
  } catch (error) {
    file.close();
    throw error;
  }
  let warnings: string[] = [];

  return {
    table: file,
    steps: [{ name: '', credentialPicks: [] }],
    variables: [],
    envelope: { source: '"{{items}}"', before: '', after: '', secrets: [] },
    suspects: () => new Map(),
    leftOutCount: () => 0,
    columns: () => file.columns,
    rowNumberAt: (index) => index + 1,
    excerpt: (indexes) => file.excerpt(indexes),
    stepsAt(index) {
      const prepare = () => this.preparedAt(index);
      const none = () => ({ code: 'bad-url', message: 'it has no such URL.' });
      return [{ isDue: () => true, prepare, poll: none, verify: none, digest: () => 1 }];
    },
    *check() {
      warnings = yield* checkRows(file, plan, builder);
    },
    warnings: () => warnings,
    preparedAt(index) {
      const scope = viewOf(file.rowAt(index), 'sent');
      return builder.job(scope, builder.draft(scope));
    },
    shownAt(index) {
      const row = file.rowAt(index);
      const shown = builder.shown(row);
      return file.shape ? shown : { ...shown, cells: file.inColumnOrder(row.shape, shown.cells) };
    },
  };
}
