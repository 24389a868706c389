import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { BIN, measureNode, printTable, whole, writeLines } from './measure.mjs';

const ROWS = 100_000;
const CHANGED = 100;
/** It shares no factor with ROWS, so stepping by it visits every row. */
const STRIDE = 37_813;

/** Nights of one export under --sync: what each sends, and what it adds to the folder. */
export async function sync(folder) {
  let requests = 0;
  const server = createServer((request, response) => {
    requests += 1;
    request.resume().on('end', () => response.end('{}'));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const [input, out] = [join(folder, 'contacts.csv'), join(folder, 'out')];
  const url = `http://127.0.0.1:${server.address().port}/contacts/{{id}}`;
  const flags = ['--sync', '--id', '{{id}}', '-X', 'PUT', '--url', url, '--json', '{"plan":"{{plan}}"}', '-c', '64'];
  const nights = [
    ['The first', (at) => at],
    [`${CHANGED} changed`, (at) => at],
    [`${CHANGED} changed, and every row moved`, (at) => (at * STRIDE) % ROWS],
  ];
  const rows = [];
  let bytes = 0;
  for (const [night, [name, idAt]] of nights.entries()) {
    const planOf = (id) => (id % (ROWS / CHANGED) === 0 ? `plan-${night}` : 'plan-0');
    writeLines(input, 'id,plan\n', ROWS, (at) => `${idAt(at)},${planOf(idAt(at))}`);
    requests = 0;
    const { seconds, peakMB } = await measureNode([BIN, 'run', input, '--out', out, ...flags]);
    const before = bytes;
    bytes = readdirSync(out).reduce((sum, file) => sum + statSync(join(out, file)).size, 0);
    rows.push([name, whole(requests), whole((bytes - before) / 1000), seconds.toFixed(1), whole(peakMB)]);
  }
  server.close();
  printTable(`--sync, ${whole(ROWS)} rows`, ['Night', 'Requests', 'Folder grows (kB)', 'Seconds', 'Peak MB'], rows);
}
