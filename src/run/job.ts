import { resolve } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { InputSource } from '../input/input.js';
import type { Flags } from '../options/flags.js';
import type { JobFile } from '../options/job-file.js';
import { overlay, placed, without } from '../options/layers.js';
import { ONCE } from '../options/saved-flags.js';
import type { Context } from './context.js';

/** What a command was asked to work on: a path, a URL, rows, or nothing but its options. */
export type JobTarget = InputSource;

/** The options of an invocation, from its flags and its job file. */
export interface Job {
  /** The rows, with any path made absolute. For `resume`, `settle` and `report` it may be the run folder. */
  readonly source: InputSource;
  /** Without the job file's. These are saved. */
  readonly given: Flags;
  /** Over the job file's. */
  readonly flags: Flags;
  /** Runs `action`. If that refuses an option which stands in the job file, the message gets its line. */
  locating<T>(action: () => T | Promise<T>): Promise<T>;
}

export async function readJob(target: JobTarget, flags: Flags, context: Context): Promise<Job> {
  const isUrl = typeof target === 'string' && /^https?:\/\//i.test(target);
  const isJobFile = typeof target === 'string' && !isUrl && /\.ya?ml$/i.test(target);
  if (isUrl && flags.url !== undefined) throw new RatebatchError('--url: the URL is given twice. Keep one.');
  if (isJobFile && flags.config !== undefined) {
    throw new RatebatchError(`--config: ${target} is a job file already. Name one.`);
  }
  const given = placed({ ...flags, ...(isUrl && { url: target }), ...(isJobFile && { config: target }) }, context.cwd);
  const job = await withJobFile(given, false);
  if (target === undefined || isUrl || isJobFile) return { ...job, source: job.flags.input };
  if (typeof target !== 'string') return { ...job, source: target };
  return { ...job, source: resolve(context.cwd, target) };
}

/**
 * A job file that is only `remembered` from an earlier invocation cannot set what holds for one alone, or every
 * resume would be `--fresh` again.
 */
export async function withJobFile(given: Flags, remembered: boolean): Promise<Omit<Job, 'source'>> {
  const file: JobFile | undefined =
    given.config === undefined ? undefined : (await import('../options/job-file.js')).readJobFile(given.config);
  return {
    given,
    flags: file ? overlay(without(file.flags, remembered ? ONCE : []), given) : given,
    async locating(action) {
      try {
        return await action();
      } catch (error) {
        throw file && error instanceof RatebatchError ? file.locate(error, given) : error;
      }
    },
  };
}
