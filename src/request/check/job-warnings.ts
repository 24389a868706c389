import { isNearMiss, quoted } from '../../input/missing-columns.js';
import { columnKey } from '../../input/row.js';
import type { RowOptions } from '../options.js';
import { MEANINGFUL_COLUMNS } from '../row-settings.js';
import type { RowTemplate } from '../row-template.js';

/** What the check has seen of the file. */
interface FileFacts {
  readonly columns: readonly string[];
  /** The first few that get the top level's credentials, as they are shown. */
  readonly origins: readonly string[];
  readonly rowCount: number;
}

/** What looks wrong in the job as a whole. */
export function jobWarnings(
  template: RowTemplate,
  options: RowOptions,
  { columns, origins, rowCount }: FileFacts,
): string[] {
  const { reader, steps, cells } = template;
  const found = [...reader.warnings];
  // A variable that gives the origin says where requests go, and is sent nowhere else.
  const sendsVariable = steps.some((step) => step.requestParts.some((part) => part.kind === 'env' && !part.inOrigin));
  if (origins.length > 1 && (sendsVariable || reader.typedSecrets.length > 0 || options.authCommand !== undefined)) {
    found.push(`Credentials from the flags will go to several origins, among them ${origins.join(', ')}.`);
  }
  if (rowCount > 1 && cells.length === 0) {
    found.push('No flag uses a column, so every row sends the same request. A column is written {{name}}.');
  }
  const exposed = reader.placeholders.find(
    (part) => part.kind === 'constant' && !part.isFile && part.inCredentialPlace,
  );
  if (exposed)
    found.push(
      `${exposed.label} stands in a credential's place, but --var is saved and shown. For a secret, use {{env.NAME}}.`,
    );
  return steps[0].request.readsColumns
    ? [...found, ...nearlyMeaningful(columns, new Set(cells.map(({ key }) => key)))]
    : found;
}

function nearlyMeaningful(columns: readonly string[], usedKeys: ReadonlySet<string>): string[] {
  const keys = columns.map(columnKey);
  return keys.flatMap((key, index) => {
    if (usedKeys.has(key) || MEANINGFUL_COLUMNS.includes(key) || key.startsWith('header.')) return [];
    const meant = /^headers?[:_.-]./.test(key)
      ? 'header.NAME'
      : ['method', 'body', 'headers', 'idempotency_key'].find((name) => !keys.includes(name) && isNearMiss(key, name));
    const name = quoted(columns[index] ?? '');
    return meant ? [`Column ${name} is only carried to the results. To have it sent, name it "${meant}".`] : [];
  });
}
