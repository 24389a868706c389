import { Readable } from 'node:stream';
import { expect, onTestFinished } from 'vitest';
import { type InputOptions, type InputSource, openInput } from '../../src/input/input.js';

/** Opens a source, or bytes as a stream, and reads all its rows. */
export async function table(source: InputSource | Buffer, options: InputOptions = {}, needs: string[] = []) {
  const input = await openInput(Buffer.isBuffer(source) ? Readable.from([source]) : source, options);
  onTestFinished(input.close);
  const file = input.open(needs);
  const rows = [...file.rows()];
  return {
    input,
    file,
    rows,
    cells: rows.map(({ cells }) => cells),
    lines: rows.map((_, index) => file.lineOf(index)),
    warnings: file.warnings().join('\n'),
  };
}

export const refusal = (message: RegExp) => ({ name: 'RatebatchError', message: expect.stringMatching(message) });
