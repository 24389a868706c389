import { Alias, Scalar } from 'yaml';
import { RatebatchError } from '../errors.js';
import { cutAt } from '../request/template.js';
import { ID_NAMES, keyColumn, type SampledColumn } from './columns.js';
import { type JobRequest, mapJson, REQUEST_KEYS } from './job-request.js';
import type { Entry } from './job-text.js';
import type { RecipeName } from './recipe-names.js';

export const EXAMPLE_API = 'https://api.example.com';
/** Keeps the job short. */
const MAX_FIELDS = 20;

type Columns = readonly SampledColumn[];

/** A start for one kind of job. */
interface Recipe {
  /** Its request, where no curl command gives one. */
  request(columns: Columns): JobRequest;
  /** What it says beside the request, or in place of its entries. */
  entries(request: JobRequest, columns: Columns): Entry[];
  /** It only asks, so doing a row twice is harmless. */
  readonly onlyReads?: true;
}

export const RECIPES: Readonly<Record<RecipeName, Recipe>> = {
  update: {
    request(columns) {
      const id = keyColumn(columns, ID_NAMES);
      const json = fieldsOf(columns.filter((column) => column !== id));
      return { baseUrl: EXAMPLE_API, method: 'PATCH', url: `/records/${placeholder(id)}`, json };
    },
    entries: requestEntries,
  },

  create: {
    request: (columns) => ({ baseUrl: EXAMPLE_API, method: 'POST', url: '/records', json: fieldsOf(columns) }),
    entries: (request) => [
      ...requestEntries(request),
      { name: 'pick', value: ['new_id=$.id'], comment: 'Columns of results.csv, taken from each reply.' },
    ],
  },

  upsert: {
    request: (columns) => RECIPES.create.request(columns),
    entries({ method, url = '', json, form, multipart, uploadFile, body, ...shared }, columns) {
      const key = keyColumn(columns, [/^e-?mail/i, ...ID_NAMES]);
      const [collection, query] = cutAt(url, '?');
      const search = `${encodeURIComponent(key?.name.toLowerCase() ?? '')}=${placeholder(key, 'trim')}`;
      const lists = Object.entries({ form, multipart }).filter(([, fields]) => fields?.length);
      // The two writes share one body, so that it is edited once.
      const fields = json && Object.assign(new Scalar(json), { anchor: 'fields' });
      const content = { json: fields, ...Object.fromEntries(lists), 'upload-file': uploadFile, body };
      const found = '{{steps.find.id}}';
      const recordUrl = `${collection.replace(/\/$/, '')}/${found}${query ? `?${query}` : ''}`;
      const steps = [
        { name: 'find', url: `${collection}?${query ? `${query}&` : ''}${search}`, pick: ['id=$.results[0].id'] },
        { name: 'update', if: found, method: 'PATCH', url: recordUrl, ...content },
        {
          name: 'create',
          unless: found,
          method: 'POST',
          url,
          ...content,
          json: json && new Alias('fields'),
          pick: ['id=$.id'],
        },
      ];
      return [
        ...requestEntries(shared),
        { name: 'group', value: placeholder(key, 'trim|lower'), comment: 'Rows for one record go one at a time.' },
        {
          name: 'steps',
          value: steps,
          comment: 'Check the search and its pick on a record that exists: if it finds nothing, a second is created.',
        },
      ];
    },
  },

  llm: {
    request(columns) {
      const [text] = columns.toSorted((one, other) => other.meanLength - one.meanLength);
      const messages = [
        { role: 'system', content: 'Sum up the text in one sentence.' },
        { role: 'user', content: placeholder(text) },
      ];
      const json = indented({ model: 'MODEL', max_tokens: 200, messages });
      return { baseUrl: EXAMPLE_API, method: 'POST', url: '/v1/chat/completions', json };
    },
    entries(request) {
      const isMessages = /\/messages\b/.test(request.url ?? '');
      const answer = isMessages ? '$.content[0].text' : '$.choices[0].message.content';
      const tokens = isMessages ? ['input_tokens', 'output_tokens'] : ['total_tokens'];
      return [
        ...requestEntries(request),
        { name: 'pick', value: [`answer=${answer}`], comment: 'Columns of results.csv, taken from each reply.' },
        { name: 'sum', value: tokens.map((name) => `tokens=$.usage.${name}`), comment: 'A total, and a cap on it.' },
        { name: 'stopAt', value: ['tokens=2M'], isOff: true },
      ];
    },
  },

  export: {
    request(columns) {
      const link = columns.find(({ holdsUrls }) => holdsUrls);
      if (link) return { url: placeholder(link) };
      return { baseUrl: EXAMPLE_API, url: `/accounts/${placeholder(keyColumn(columns, ID_NAMES))}/records` };
    },
    entries: (request) => [
      ...requestEntries(request),
      { name: 'items', value: '$.results', comment: 'The list in each reply. Each item is a row of items.csv.' },
      { name: 'paginate', value: true, comment: 'Follows Link headers. For a cursor in the reply, add the next two.' },
      { name: 'next', value: '$.next_cursor', isOff: true },
      { name: 'nextParam', value: 'cursor', isOff: true },
    ],
    onlyReads: true,
  },

  download: {
    request(columns) {
      const link = columns.find(({ holdsUrls }) => holdsUrls);
      if (link) return { url: placeholder(link), save: `files/${placeholder(link, 'name')}` };
      return { baseUrl: EXAMPLE_API, url: `/files/${placeholder(keyColumn(columns, ID_NAMES))}` };
    },
    entries: (request, columns) =>
      requestEntries({
        ...request,
        save: request.save ?? `files/${placeholder(keyColumn(columns, ID_NAMES), 'name')}`,
      }),
    onlyReads: true,
  },
};

export function requestEntries(request: JobRequest): Entry[] {
  const hasCredentials = request.user !== undefined || JSON.stringify(request).includes('{{env.');
  return REQUEST_KEYS.map((name): Entry => {
    const value = request[name];
    if (name === 'baseUrl')
      return { name, value, comment: value === EXAMPLE_API ? "Put the API's address and paths here." : undefined };
    if (name === 'json') {
      return {
        name,
        value,
        comment: 'Cells go as text. {{Column|number}} and {{Column|bool}} type them, and |omit drops blanks.',
      };
    }
    if (name === 'save') return { name, value, comment: 'Where each reply is saved.' };
    if (name !== 'header' || hasCredentials || value?.length) return { name, value };
    return { name, value: ['Authorization: Bearer {{env.API_TOKEN}}'], isOff: true };
  });
}

function placeholder(column: SampledColumn | undefined, filters?: string): string {
  if (!column) throw new RatebatchError('The input has no column that a placeholder can name. Give it a header row.');
  return `{{${column.name}${filters ? `|${filters}` : ''}}}`;
}

/** A field for each column, but for those that an earlier run added. A blank must not wipe a field. */
function fieldsOf(columns: Columns): string {
  const own = columns.filter(({ name }) => !name.startsWith('_')).slice(0, MAX_FIELDS);
  return indented(Object.fromEntries(own.map((column) => [column.name, placeholder(column, 'omit')])));
}

function indented(value: object): string {
  return mapJson(JSON.stringify(value), String) ?? '';
}
