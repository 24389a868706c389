import { stringify } from 'yaml';
import { dashed } from '../options/table.js';

const SCHEMA = new URL('../../docs/job.schema.json', import.meta.url);

/** One option of a job file. */
export interface Entry {
  readonly name: string;
  readonly value: unknown;
  readonly comment?: string;
  /** It is only a suggestion, and stands as a comment. */
  readonly isOff?: boolean;
}

/** A job file: `heading` as comments, and then the entries that have a value. */
export function jobText(heading: readonly string[], entries: readonly Entry[]): string {
  const given = entries.filter(({ value }) => value !== undefined && !(Array.isArray(value) && value.length === 0));
  const blocks = given.map(({ name, value, comment, isOff }) => {
    const yaml = stringify(
      { [dashed(name)]: value },
      { singleQuote: true, lineWidth: 0, aliasDuplicateObjects: false },
    );
    return (comment ? `\n${commented(comment)}\n` : '') + (isOff ? `${commented(yaml.trimEnd())}\n` : yaml);
  });
  return `${commented([`yaml-language-server: $schema=${SCHEMA}`, ...heading].join('\n'))}\n${blocks.join('')}`;
}

function commented(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, ' ').replace(/^/gm, '# ');
}
