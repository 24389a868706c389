/** What `init --recipe` takes. Apart from the recipes, so that --help need not load them. */
export const RECIPE_TITLES = {
  update: 'Update a record for each row',
  create: 'Create a record for each row',
  upsert: 'Update each record if it exists, and else create it',
  llm: 'Ask a language model about each row',
  export: 'Export a list for each row, page by page',
  download: 'Download a file for each row',
} as const;

export type RecipeName = keyof typeof RECIPE_TITLES;
