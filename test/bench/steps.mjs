import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BIN, interleave, measureNode, printTable, whole, writeLines } from './measure.mjs';
import { startNginx } from './nginx.mjs';

const ROWS = 100_000;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const ORDER = { url: '/orders', json: { customer: '{{customer}}', amount: '{{amount|number}}' }, pick: ['id=$.id'] };
const JOBS = {
  'One POST': ORDER,
  'Three steps': {
    steps: [
      { name: 'order', ...ORDER },
      { name: 'note', url: '/orders/{{steps.order.id}}/notes', json: { text: '{{customer}}' } },
      { name: 'receipt', url: '/receipts', json: { order: '{{steps.order.id}}', to: '{{customer}}' } },
    ],
  },
};

/** What a row of three POSTs costs for each request, beside a row of one. */
export async function steps(folder) {
  const nginx = await startNginx({ location: `return 200 '{"id":12345,"status":"done","ok":true}';` });
  const input = writeLines(join(folder, 'orders.csv'), 'customer,amount\n', ROWS, (row) => `customer ${row},${row}`);
  const [path, out] = [join(folder, 'job.yaml'), join(folder, 'out')];
  const contender = (job) => () => {
    rmSync(out, { recursive: true, force: true });
    writeFileSync(path, JSON.stringify({ input, out, 'base-url': nginx.url, concurrency: 64, ...job }));
    return measureNode([BIN, 'run', path]);
  };
  const contenders = Object.fromEntries(Object.entries(JOBS).map(([name, job]) => [name, contender(job)]));
  const medians = await interleave(ROUNDS, contenders).finally(nginx.stop);
  const rateOf = (name) => (ROWS * (JOBS[name].steps?.length ?? 1)) / medians[name].seconds;
  printTable(
    `${whole(ROWS)} rows of steps`,
    ['Each row', 'Requests a second', 'Of one POST', 'Peak MB'],
    Object.entries(medians).map(([name, { peakMB }]) => [
      name,
      whole(rateOf(name)),
      (rateOf(name) / rateOf('One POST')).toFixed(2),
      whole(peakMB),
    ]),
  );
}
