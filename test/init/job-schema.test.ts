// docs/job.schema.json is made here from the table of options. After a change of the table: npx vitest run -u job-schema
import { expect, test } from 'vitest';
import { dashed, isSwitch, OPTIONS, type Option, type OptionTable } from '../../src/options/table.js';

/** YAML makes numbers and booleans of plain values, which ratebatch reads as the text that was typed. */
const SCALAR = { type: ['string', 'number', 'boolean'] };

function tableSchema(table: OptionTable) {
  const options = Object.entries(table).filter(([name]) => name !== 'config');
  const required = options.filter(([, option]) => option.required).map(([name]) => dashed(name));
  const described = ({ help, fallback }: Option) => `${help}${fallback ? ` (default: ${fallback})` : ''}`;
  return {
    type: 'object',
    properties: Object.fromEntries(
      options.map(([name, option]) => [dashed(name), { description: described(option), ...valueSchema(option) }]),
    ),
    ...(required.length > 0 && { required }),
    additionalProperties: false,
  };
}

function valueSchema(option: Option) {
  const { takes, repeats, listOf, mapOf, zero } = option;
  if (listOf) return { type: 'array', minItems: 1, items: tableSchema(listOf) };
  if (mapOf) return { type: 'object', additionalProperties: tableSchema(mapOf) };
  if (isSwitch(option)) return { type: 'boolean' };
  if (Array.isArray(takes)) return { enum: takes };
  if (takes === 'json') return {};
  if (repeats)
    return { $ref: takes === 'header' || takes.startsWith('name=') ? '#/definitions/pairs' : '#/definitions/values' };
  if (takes === 'n') return { type: ['integer', 'string'], minimum: zero ? 0 : 1, pattern: '^\\s*\\d' };
  return { $ref: '#/definitions/value' };
}

test('the JSON Schema of job files is current', async () => {
  const values = [SCALAR, { type: 'array', items: SCALAR }];
  const schema = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A ratebatch job file',
    ...tableSchema(OPTIONS),
    definitions: {
      value: SCALAR,
      values: { anyOf: values },
      pairs: { anyOf: [...values, { type: 'object', additionalProperties: SCALAR }] },
    },
  };
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot('../../docs/job.schema.json');
});
