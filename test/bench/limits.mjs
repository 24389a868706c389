import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { BIN, measureNode, printTable, whole, writeLines } from './measure.mjs';

const MEGABYTE = 'x'.repeat(1e6);
const REPLY_ROWS = 64;

async function startUnrulyServer() {
  // A gzip file may hold many members, one after another.
  const bomb = Buffer.concat(Array(400).fill(gzipSync(Buffer.alloc(1e7))));
  const server = createServer(({ url }, response) => {
    if (url.startsWith('/bomb')) response.setHeader('content-encoding', 'gzip').end(bomb);
    else if (url.startsWith('/endless')) response.on('drain', () => response.write(MEGABYTE)).write(MEGABYTE);
    else {
      const drip = setInterval(() => response.write('x'), 100);
      response.on('close', () => clearInterval(drip));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** Answers `/fail...` with a 500 and a page of half a megabyte, a list with that list, and the rest with an object. */
async function startPickyServer() {
  const page = MEGABYTE.slice(5e5);
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url.startsWith('/fail')) response.writeHead(500, { 'content-type': 'text/html' }).end(page);
    else response.setHeader('content-type', 'application/json').end(body.startsWith('[') ? body : '{"ok":true}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** Jobs whose cost could grow faster than they do, each at two sizes. */
export async function growth(folder) {
  const server = await startPickyServer();
  const url = ['--url', `http://127.0.0.1:${server.address().port}/{{path}}`];
  const oneTry = ['--max-attempts', '1', '--max-body', '1kB'];
  const inTurns = (row) => (row % 2 ? 'a' : 'b');
  const cases = [
    {
      title: 'One row in ten waits to retry after an error page of 500 kB',
      rows: 30_000,
      exitCode: 1,
      pathOf: (row) => (row % 10 === 5 ? `fail-${row}` : row),
      flags: ['--max-attempts', '2', '--max-body', '1kB', '--backoff-base', '5s'],
    },
    { title: 'A quota key for each row', rows: 100_000, pathOf: String, flags: ['--quota-key', '{{n}}'] },
    {
      title: 'A credential for each row',
      rows: 100_000,
      pathOf: String,
      flags: ['-H', 'Authorization: Bearer token-{{n}}'],
    },
    {
      title: '`--dedupe`, with rows taking turns on two requests, of which one fails',
      rows: 200_000,
      exitCode: 1,
      pathOf: (row) => (row % 2 ? 'fail' : 'a'),
      flags: ['--dedupe', ...oneTry],
    },
    {
      title: '`--batch 1000`, with rows taking turns on two URLs',
      rows: 200_000,
      pathOf: inTurns,
      flags: ['--json', '{"n":"{{n}}"}', '--batch', '1000', '--batch-results', '$[*]'],
    },
    {
      title: 'Two groups that take turns, and are skipped after their first rows',
      rows: 200_000,
      exitCode: 1,
      pathOf: (row) => `fail-${inTurns(row)}`,
      flags: ['--group', '{{path}}', ...oneTry],
    },
  ];
  const table = [];
  for (const { title, rows, exitCode, pathOf, flags } of cases) {
    const cells = [title];
    for (const count of [rows / 10, rows]) {
      const file = writeLines(join(folder, 'growth.csv'), 'path,n\n', count, (row) => `${pathOf(row)},${row}`);
      const { seconds, peakMB } = await measureNode([BIN, 'run', file, ...url, ...flags], exitCode);
      rmSync(join(folder, 'growth.ratebatch'), { recursive: true });
      cells.push(whole(count), seconds.toFixed(1), whole(peakMB));
    }
    table.push(cells);
  }
  server.close().closeAllConnections();
  printTable('Growth', ['Case', 'Rows', 'Seconds', 'Peak MB', 'Rows', 'Seconds', 'Peak MB'], table);
}

/** Input and replies that have no end, or seem to have none. */
export async function limits(folder) {
  const server = await startUnrulyServer();
  const url = `http://127.0.0.1:${server.address().port}`;
  const csv = (heading, count, lineOf) => writeLines(join(folder, 'limit.csv'), heading, count, lineOf);
  const replies = (path) => csv('url\n', REPLY_ROWS, (row) => `${url}/${path}/${row}`);
  const nested = `{"url":"${url}","body":${'['.repeat(1e6)}${']'.repeat(1e6)}}`;
  const cases = [
    ['A record of 100 MB', 2, () => csv('url,body\n', 1, () => `${url},${MEGABYTE.repeat(100)}`)],
    ['Nesting a million deep', 2, () => csv('', 1, () => nested)],
    ['An unclosed quote in 1 GB', 2, () => csv(`url,body\n${url},"`, 1e6, () => `${url},${'x'.repeat(980)}`)],
    [`${REPLY_ROWS} endless replies`, 1, () => replies('endless')],
    [`${REPLY_ROWS} gzips of 4 MB that each unpack to 4 GB`, 1, () => replies('bomb')],
    ['A dripping reply, with `--timeout 2s --max-attempts 1`', 1, () => csv('url\n', 1, () => `${url}/drip`)],
  ];
  const rows = [];
  for (const [title, exitCode, write] of cases) {
    const flags = /`(.*)`/.exec(title)?.[1].split(' ') ?? [];
    const { seconds, peakMB } = await measureNode([BIN, 'run', write(), ...flags], exitCode);
    rmSync(join(folder, 'limit.ratebatch'), { recursive: true, force: true });
    rows.push([title, exitCode, seconds.toFixed(1), whole(peakMB)]);
  }
  server.close().closeAllConnections();
  printTable('Limits', ['Case', 'Exit code', 'Seconds', 'Peak MB'], rows);
}
