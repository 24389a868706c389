import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { BIN, measureNode, printTable, whole, writeLines } from './measure.mjs';

const PAGE_SIZE = 100;

async function withServer(answer, work) {
  const server = createServer((request, response) =>
    response.setHeader('content-type', 'application/json').end(answer(request.url)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await work(`http://127.0.0.1:${server.address().port}`).finally(() => server.close().closeAllConnections());
}

function page(url) {
  const query = new URLSearchParams(url.split('?')[1]);
  const number = Number(query.get('page'));
  const data = Array.from({ length: number > Number(query.get('pages')) ? 0 : PAGE_SIZE }, (_, at) => {
    const id = (number - 1) * PAGE_SIZE + at;
    return { id, title: `Item number ${id}`, owner: { name: 'someone', active: true } };
  });
  return JSON.stringify({ data });
}

export const items = (folder) =>
  withServer(page, async (url) => {
    const rows = [];
    for (const pages of [1000, 10_000]) {
      const out = join(folder, `items-${pages}`);
      const paging = ['--paginate', '--next', 'count:page', '--next-param', 'page', '--max-pages', '20000'];
      const args = ['run', `${url}/list?pages=${pages}&page=1`, '--out', out, ...paging, '--items', '$.data'];
      const { seconds, peakMB } = await measureNode([BIN, ...args]);
      const count = readFileSync(join(out, 'items.csv'), 'latin1').split('\n').length - 2;
      if (count !== pages * PAGE_SIZE) throw new Error(`items.csv has ${count} items`);
      rows.push([whole(count), whole(pages), seconds.toFixed(1), whole(peakMB)]);
    }
    printTable('One list under `--items`', ['Items', 'Pages', 'Seconds', 'Peak MB'], rows);
  });

/** Reads the resident size from /proc, and so needs Linux. */
export async function print(folder) {
  let served = 0;
  const reply = JSON.stringify({ text: 'x'.repeat(100_000) });
  const answer = () => ++served && reply;
  await withServer(answer, async (url) => {
    const file = writeLines(join(folder, 'print.csv'), 'url\n', 20_000, (row) => `${url}/${row}`);
    const child = spawn(process.execPath, [BIN, 'run', file, '--print', '-q'], {
      env: { no_proxy: '*' },
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    const rows = [];
    // Reading whole lines ahead would hide the back-pressure that is being measured.
    const lines = createInterface({ input: child.stdout });
    lines.on('line', () => lines.pause());
    for (let second = 1; second <= 20; second++) {
      await sleep(1000);
      lines.resume();
      const kiB = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1];
      if (second === 5 || second === 20) rows.push([second, served, whole((kiB * 1024) / 1e6)]);
    }
    child.kill('SIGKILL');
    await once(child, 'exit');
    printTable('`--print` of 100 kB replies, read at a line a second', ['After seconds', 'Requests', 'MB'], rows);
  });
}
