import { once } from 'node:events';
import { truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { BIN, interleave, measureNode, printTable, whole, writeLines } from './measure.mjs';

const UPLOAD_BYTES = 2 * 2 ** 30;
const ROWS = 100_000;

/** One large file, whole and in a multipart form, to a server that counts what it gets. */
export async function uploads(folder) {
  let receivedBytes = 0;
  const server = createServer(async (request, response) => {
    for await (const chunk of request) receivedBytes += chunk.length;
    response.end('{}');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  writeFileSync(join(folder, 'large.bin'), '');
  truncateSync(join(folder, 'large.bin'), UPLOAD_BYTES);
  const input = writeLines(join(folder, 'files.csv'), 'path\n', 1, () => 'large.bin');
  const run = [
    BIN,
    'run',
    input,
    '--fresh',
    '--timeout',
    '10m',
    '--url',
    `http://127.0.0.1:${server.address().port}/up`,
  ];
  const rows = [];
  try {
    for (const flags of [
      ['-T', '{{path}}'],
      ['-F', 'file=@{{path}}'],
    ]) {
      receivedBytes = 0;
      const { seconds, peakMB } = await measureNode([...run, ...flags]);
      if (receivedBytes < UPLOAD_BYTES) throw new Error(`Only ${receivedBytes} bytes arrived.`);
      rows.push([`\`${flags[0]}\``, seconds.toFixed(1), whole(peakMB)]);
    }
  } finally {
    server.close();
  }
  printTable('An upload of 2 GiB', ['Flag', 'Seconds', 'Peak MB'], rows);
}

/** A scan for each row would make the time grow with the table. */
export async function lookups(folder) {
  const input = writeLines(join(folder, 'rows.csv'), 'name\n', ROWS, (row) => `name-${(row * 7919) % 1000}`);
  const check = (filter) => () =>
    measureNode([BIN, 'run', input, '--dry-run', '--url', `https://api.test/{{name${filter}}}`]);
  // The keys that the rows ask for come last.
  const lookup = (count) =>
    `|lookup:${writeLines(join(folder, `${count}.csv`), 'name,id\n', count, (row) => `name-${count - 1 - row},${row}`)}:name:id`;
  const medians = await interleave(3, {
    None: check(''),
    'In 1,000 rows': check(lookup(1000)),
    'In 100,000 rows': check(lookup(ROWS)),
  });
  printTable(
    `Checking ${whole(ROWS)} rows`,
    ['Lookup', 'Seconds', 'Peak MB'],
    Object.entries(medians).map(([name, { seconds, peakMB }]) => [name, seconds.toFixed(2), whole(peakMB)]),
  );
}
