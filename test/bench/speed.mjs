import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createListener } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BIN, interleave, measure, measureNode, printTable, whole, writeLines } from './measure.mjs';
import { startNginx } from './nginx.mjs';

const PEER = fileURLToPath(new URL('peer.mjs', import.meta.url));
const CONCURRENCY = '64';
const ROWS = 100_000;
/** got is slow enough that a fifth of the rows shows its rate. */
const GOT_ROWS = ROWS / 5;
const SMALL_REPLY = `return 200 '{"id":12345,"status":"done","ok":true}';`;

function runAnew(file, ...flags) {
  const folder = file.replace(/\.csv$/, '.ratebatch');
  rmSync(folder, { recursive: true, force: true });
  return measureNode([BIN, 'run', file, '-c', CONCURRENCY, ...flags]);
}

const writeGets = (path, count, originOf) => writeLines(path, 'url\n', count, (row) => `${originOf(row)}/items/${row}`);

async function withNginx(options, work) {
  const nginx = await startNginx(options);
  await work(nginx.url).finally(nginx.stop);
}

export const throughput = (folder) =>
  withNginx({ location: SMALL_REPLY }, async (url) => {
    const files = {
      GET: writeGets(join(folder, 'gets.csv'), ROWS, () => url),
      POST: writeLines(
        join(folder, 'posts.csv'),
        'method,url,body\n',
        ROWS,
        (row) => `POST,${url}/items/${row},"{""amount"":${row},""note"":""refund""}"`,
      ),
    };
    for (const [method, file] of Object.entries(files)) {
      const peer = (library, count) => () => measureNode([PEER, library, method, url, `${count}`, CONCURRENCY]);
      const body = method === 'POST' ? ['--json', '{"amount":1,"note":"refund"}'] : [];
      const medians = await interleave(5, {
        'curl --parallel': () =>
          measure('curl', ['-sZ', '--parallel-max', CONCURRENCY, ...body, `${url}/items/[1-${ROWS}]`]),
        'undici.request loop': peer('undici', ROWS),
        ratebatch: () => runAnew(file),
        got: peer('got', GOT_ROWS),
      });
      const rateOf = (name) => (name === 'got' ? GOT_ROWS : ROWS) / medians[name].seconds;
      printTable(
        `${whole(ROWS)} ${method} rows`,
        ['Client', 'Requests a second', 'Of the undici loop', 'Peak MB'],
        Object.entries(medians).map(([name, { peakMB }]) => [
          name,
          whole(rateOf(name)),
          (rateOf(name) / rateOf('undici.request loop')).toFixed(2),
          peakMB ? whole(peakMB) : 'not measured',
        ]),
      );
    }
  });

export const scale = (folder) =>
  withNginx({ location: SMALL_REPLY }, async (url) => {
    const small = writeGets(join(folder, 'small.csv'), ROWS, () => url);
    const large = writeGets(join(folder, 'large.csv'), 10 * ROWS, () => url);
    const medians = await interleave(3, {
      small: () => runAnew(small),
      large: () => runAnew(large, '--max-rows', `${10 * ROWS - 1}`),
      resume: () => measureNode([BIN, 'resume', large]),
    });
    const row = (title, { seconds, peakMB }, ratio) => [title, seconds.toFixed(1), whole(peakMB), ratio];
    const perRowRatio = medians.large.seconds / 10 / medians.small.seconds;
    const resumeRatio = medians.resume.seconds / medians.large.seconds;
    printTable(
      'A million rows',
      ['Run', 'Seconds', 'Peak MB', 'Ratio'],
      [
        row('100,000 rows', medians.small, ''),
        row('1,000,000 rows', medians.large, `${perRowRatio.toFixed(2)} of the time per row`),
        row('`resume` with one row left', medians.resume, `${resumeRatio.toFixed(2)} of the first run`),
      ],
    );
  });

export function replies(folder) {
  const items = Array.from({ length: 20_000 }, (_, id) => ({ id: 10_000 + id, name: 'twenty-seven letters of name' }));
  return withNginx({ location: 'try_files /list =404;', files: { list: JSON.stringify(items) } }, async (url) => {
    const file = writeGets(join(folder, 'replies.csv'), 1000, () => url);
    const { run } = await interleave(3, { run: () => runAnew(file) });
    printTable('1,000 JSON replies of 1 MB', ['Seconds', 'Peak MB'], [[run.seconds.toFixed(1), whole(run.peakMB)]]);
  });
}

/** Many loopback ports, each an origin, in front of one server that counts its sockets. */
async function startOrigins(count) {
  const sockets = { open: 0, peak: 0 };
  const server = createServer((_, response) => response.end('{"ok":true}'));
  const accept = (socket) => {
    sockets.peak = Math.max(sockets.peak, ++sockets.open);
    socket.on('close', () => sockets.open--);
    server.emit('connection', socket);
  };
  const listeners = Array.from({ length: count }, () => createListener(accept).listen(0, '127.0.0.1'));
  await Promise.all(listeners.map((listener) => once(listener, 'listening')));
  return { sockets, listeners, urls: listeners.map((listener) => `http://127.0.0.1:${listener.address().port}`) };
}

export async function origins(folder) {
  const { sockets, listeners, urls } = await startOrigins(10_000);
  const run =
    (file, ...flags) =>
    async () => {
      sockets.peak = 0;
      return { ...(await runAnew(file, ...flags)), sockets: sockets.peak };
    };
  const spread = (count) => writeGets(join(folder, `origins-${count}.csv`), ROWS, (row) => urls[row % count]);
  const keyed = (count) =>
    writeLines(join(folder, `keys-${count}.csv`), 'url,key\n', ROWS, (row) => `${urls[0]}/items/${row},${row % count}`);
  const medians = await interleave(3, {
    '1 origin': run(spread(1)),
    '1,000 origins': run(spread(1000)),
    '10,000 origins': run(spread(10_000)),
    '10,000 quota keys': run(keyed(10_000), '--quota-key', '{{key}}'),
  }).finally(() => listeners.map((listener) => listener.close()));
  printTable(
    '100,000 rows, taking the origins or keys in turn',
    ['Over', 'Seconds', 'Peak MB', 'Peak sockets'],
    Object.entries(medians).map(([name, one]) => [name, one.seconds.toFixed(1), whole(one.peakMB), one.sockets]),
  );
}

export async function startup() {
  const { bare, help } = await interleave(21, {
    bare: () => measure(process.execPath, ['-e', '0']),
    help: () => measure(process.execPath, [BIN, '--help']),
  });
  printTable(
    'Start-up',
    ['`node -e 0`, ms', '`ratebatch --help`, ms', 'Ratio'],
    [[whole(bare.seconds * 1000), whole(help.seconds * 1000), (help.seconds / bare.seconds).toFixed(2)]],
  );
}
