import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { systemClock } from '../clock.js';
import { RatebatchError } from '../errors.js';
import { checkOptions, fieldOf, type OptionSource } from '../options/check.js';
import type { Flags } from '../options/flags.js';
import { without } from '../options/layers.js';
import { OPTIONS, SETTLE_OPTIONS } from '../options/table.js';
import type { RowResult } from '../output/row-result.js';
import type { Report } from '../report/report.js';
import * as commands from '../run/commands.js';
import type { Context } from '../run/context.js';
import type { Ending } from '../run/ending.js';
import { settle as settleRows } from '../run/settle.js';
import { Callbacks, countsOf, parseResult } from './callbacks.js';
import type { Batch, BatchOptions, RunOptions, SettledRow, SettleOptions } from './types.js';

const PROGRAM: OptionSource = { spell: (name) => name, placeOf: fieldOf };
const NAMING = { input: OPTIONS.input, out: OPTIONS.out, config: OPTIONS.config, shard: OPTIONS.shard };

/** Sends the rows of an input. If it has been run before, only what is left is sent. Failed rows do not reject. */
export function run(options: RunOptions): Promise<Batch> {
  return sendBatch(commands.run, options);
}

/** Goes on with a batch, with the options that it last had under those given now. */
export function resume(options: RunOptions): Promise<Batch> {
  return sendBatch(commands.resume, options);
}

/** Records what became of rows that are `unknown`. */
export async function settle(options: SettleOptions): Promise<SettledRow[]> {
  const checked = checkOptions({ ...NAMING, ...SETTLE_OPTIONS }, options, PROGRAM);
  const findings = without(checked, Object.keys(NAMING));
  const { input, ...flags } = without(checked, Object.keys(SETTLE_OPTIONS));
  const settled = await settleRows(input, flags, findings, contextOf({}));
  return settled.map(({ row, outcome }) => ({ row, outcome }));
}

/** What happened in a finished, killed or live run. It sends nothing. */
export async function report(options: BatchOptions): Promise<Report> {
  const { input, ...flags } = checkOptions(NAMING, options, PROGRAM);
  return (await commands.report(input, flags, contextOf({}))).report;
}

async function sendBatch(command: typeof commands.run, options: RunOptions): Promise<Batch> {
  const { input, env, signal, onResult, onProgress, onNotice, ...others } = options;
  for (const [option, value] of Object.entries({ onResult, onProgress, onNotice })) {
    if (value !== undefined && typeof value !== 'function')
      throw new RatebatchError(`${option} must be a function.`, { option });
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new RatebatchError("signal must be an AbortSignal, such as an AbortController's signal.", {
      option: 'signal',
    });
  }
  const isRows =
    typeof input === 'object' && input !== null && (Symbol.iterator in input || Symbol.asyncIterator in input);
  const { input: path, ...flags } = checkOptions(
    OPTIONS,
    { ...others, input: isRows ? undefined : pathOf(input) },
    PROGRAM,
  ) as Flags;
  const callbacks = new Callbacks(options);
  try {
    const { signal: stop, say, watch } = callbacks;
    return batchOf(await command(isRows ? input : path, flags, { ...contextOf(options), signal: stop, say, watch }));
  } catch (error) {
    // Rows that were still being read when the signal came make no batch.
    throw signal?.aborted && !(error instanceof RatebatchError) ? signal.reason : error;
  } finally {
    await callbacks.close();
  }
}

function pathOf(input: unknown): unknown {
  return input instanceof URL && input.protocol === 'file:' ? fileURLToPath(input) : input;
}

function contextOf({ env = process.env }: Pick<RunOptions, 'env'>): Context {
  return { env, cwd: process.cwd(), clock: systemClock, random: Math.random, say() {} };
}

function batchOf({ verdict, counts, stops, folderPath, report, summary, hasResults }: Ending): Batch {
  return {
    counts: countsOf(counts),
    stopped: verdict === 'stopped',
    stops,
    folder: folderPath,
    report,
    summary,
    async *results(): AsyncIterable<RowResult> {
      if (!hasResults) throw new Error(`No results were written. ${stops[0]?.message ?? 'It was a dry run.'}`);
      const file = createReadStream(join(folderPath, 'results.ndjson'));
      try {
        for await (const line of createInterface({ input: file })) yield parseResult(line);
      } finally {
        file.destroy();
      }
    },
  };
}
