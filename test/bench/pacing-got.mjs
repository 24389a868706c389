// The script that a user might write instead: 16 at a time, with got's own retries, allowed to go on until they succeed.
import got from 'got';

const [url, count] = process.argv.slice(2);
let next = 0;
async function work() {
  while (next < Number(count)) await got(`${url}/item?n=${next++}`, { retry: { limit: 1000, backoffLimit: 30_000 } });
}
await Promise.all(Array.from({ length: 16 }, work));
