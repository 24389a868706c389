import { stringify } from 'yaml';
import { dashed } from '../options/table.js';

const SCHEMA = new URL('../../docs/job.schema.json', import.meta.url);
const MAX_LISTED_COLUMNS = 40;

/** One option of a job file. */
export interface Entry {
  readonly name: string;
  readonly value: unknown;
  readonly comment?: string;
  /** It is only a suggestion, and stands as a comment. */
  readonly isOff?: boolean;
}

/** A job file: a heading that lists the columns, and then the entries that have a value. */
export function jobText(columns: readonly string[], entries: readonly Entry[]): string {
  const given = entries.filter(({ value }) => value !== undefined && !(Array.isArray(value) && value.length === 0));
  const blocks = given.map(({ name, value, comment, isOff }) => {
    const yaml = stringify(
      { [dashed(name)]: value },
      { singleQuote: true, lineWidth: 0, aliasDuplicateObjects: false },
    );
    return (comment ? `\n${commented(comment)}\n` : '') + (isOff ? `${commented(yaml.trimEnd())}\n` : yaml);
  });
  const listed = columns.slice(0, MAX_LISTED_COLUMNS).map((name) => `{{${name}}}`);
  const heading = [
    `yaml-language-server: $schema=${SCHEMA}`,
    'Each key is a flag of "ratebatch run": see "ratebatch help all".',
    `Columns: ${listed.join(' ')}${columns.length > listed.length ? ' and more' : ''}`,
  ];
  return `${commented(heading.join('\n'))}\n${blocks.join('')}`;
}

function commented(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, ' ').replace(/^/gm, '# ');
}
