export { RatebatchError } from './errors.js';
export type { PacedFetchOptions } from './fetch/options.js';
export { pacedFetch } from './fetch/paced-fetch.js';
export { report, resume, run, settle } from './library/commands.js';
export type { Batch, BatchOptions, Counts, Progress, RunOptions, SettledRow, SettleOptions } from './library/types.js';
export type { RowResult } from './output/row-result.js';
export type { Report } from './report/report.js';
