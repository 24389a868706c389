import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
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
