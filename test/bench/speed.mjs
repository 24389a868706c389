import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createListener } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BIN, interleave, measure, measureNode, printTable, whole, writeLines } from './measure.mjs';
import { startNginx } from './nginx.mjs';
import { RELEASE, releaseBin } from './release.mjs';

const PEER = fileURLToPath(new URL('peer.mjs', import.meta.url));
const CONCURRENCY = '64';
const ROWS = 100_000;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
/** got is slow enough that a fifth of the rows shows its rate. */
const GOT_ROWS = ROWS / 5;
const SMALL_REPLY = `return 200 '{"id":12345,"status":"done","ok":true}';`;

function runAnewWith(bin, file, ...flags) {
  rmSync(file.replace(/\.\w+$/, '.ratebatch'), { recursive: true, force: true });
  return measureNode([bin, 'run', file, '-c', CONCURRENCY, ...flags]);
}

const runAnew = (file, ...flags) => runAnewWith(BIN, file, ...flags);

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
      const ndjson = writeLines(join(folder, 'rows.ndjson'), '', ROWS, (row) => {
        const body = method === 'POST' ? { amount: row, note: 'refund' } : undefined;
        return JSON.stringify({ method, url: `${url}/items/${row}`, body });
      });
      const peer = (library, count) => () => measureNode([PEER, library, method, url, `${count}`, CONCURRENCY]);
      const body = method === 'POST' ? ['--json', '{"amount":1,"note":"refund"}'] : [];
      const medians = await interleave(ROUNDS, {
        'curl --parallel': () =>
          measure('curl', ['-sZ', '--parallel-max', CONCURRENCY, ...body, `${url}/items/[1-${ROWS}]`]),
        'undici.request loop': peer('undici', ROWS),
        'ratebatch, CSV': () => runAnew(file),
        [`${RELEASE}, CSV`]: () => runAnewWith(releaseBin(), file),
        'ratebatch, NDJSON': () => runAnew(ndjson),
        [`${RELEASE}, NDJSON`]: () => runAnewWith(releaseBin(), ndjson),
        got: peer('got', GOT_ROWS),
      });
      const rateOf = (name) => (name === 'got' ? GOT_ROWS : ROWS) / medians[name].seconds;
      printTable(
        `${whole(ROWS)} ${method} rows`,
        ['Client', 'Requests a second', 'Of the undici loop', 'Of 0.1', 'Peak MB'],
        Object.entries(medians).map(([name, { peakMB }]) => [
          name,
          whole(rateOf(name)),
          (rateOf(name) / rateOf('undici.request loop')).toFixed(2),
          name.startsWith('ratebatch,') ? (rateOf(name) / rateOf(name.replace('ratebatch', RELEASE))).toFixed(2) : '',
          peakMB ? whole(peakMB) : 'not measured',
        ]),
      );
    }
  });

export const scale = (folder) =>
  withNginx({ location: SMALL_REPLY }, async (url) => {
    const small = writeGets(join(folder, 'small.csv'), ROWS, () => url);
    const large = writeGets(join(folder, 'large.csv'), 10 * ROWS, () => url);
    const medians = await interleave(ROUNDS, {
      small: () => runAnew(small),
      large: () => runAnew(large, '--max-rows', `${10 * ROWS - 1}`),
      resume: () => measureNode([BIN, 'resume', large]),
      release: () => runAnewWith(releaseBin(), large),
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
        row(`1,000,000 rows in ${RELEASE}`, medians.release, ''),
      ],
    );
  });

export function replies(folder) {
  const items = Array.from({ length: 20_000 }, (_, id) => ({ id: 10_000 + id, name: 'twenty-seven letters of name' }));
  return withNginx({ location: 'try_files /list =404;', files: { list: JSON.stringify(items) } }, async (url) => {
    const file = writeGets(join(folder, 'replies.csv'), 1000, () => url);
    const medians = await interleave(ROUNDS, {
      ratebatch: () => runAnew(file),
      [RELEASE]: () => runAnewWith(releaseBin(), file),
    });
    printTable(
      '1,000 JSON replies of 1 MB',
      ['Client', 'Seconds', 'Of the rate of 0.1', 'Peak MB'],
      Object.entries(medians).map(([name, { seconds, peakMB }]) => [
        name,
        seconds.toFixed(1),
        (medians[RELEASE].seconds / seconds).toFixed(2),
        whole(peakMB),
      ]),
    );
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
  const medians = await interleave(ROUNDS, {
    '1 origin': run(spread(1)),
    '1,000 origins': run(spread(1000)),
    '10,000 origins': run(spread(10_000)),
    '100,000 quota keys': run(keyed(ROWS), '--quota-key', '{{key}}'),
  }).finally(() => listeners.map((listener) => listener.close()));
  printTable(
    '100,000 rows, taking the origins or keys in turn',
    ['Over', 'Seconds', 'Peak MB', 'Peak sockets'],
    Object.entries(medians).map(([name, one]) => [name, one.seconds.toFixed(1), whole(one.peakMB), one.sockets]),
  );
}

export async function startup() {
  const medians = await interleave(31, {
    '`node -e 0`': () => measure(process.execPath, ['-e', '0']),
    '`ratebatch --help`': () => measure(process.execPath, [BIN, '--help']),
    'The same in 0.1': () => measure(process.execPath, [releaseBin(), '--help']),
  });
  printTable(
    'Start-up',
    ['Command', 'ms'],
    Object.entries(medians).map(([name, { seconds }]) => [name, whole(seconds * 1000)]),
  );
}
