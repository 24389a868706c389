// The script that a user might write instead. It reads every reply and keeps nothing.
const [library, method, origin, count, concurrency] = process.argv.slice(2);
const headers = method === 'POST' ? { 'content-type': 'application/json' } : {};

const clients = {
  async undici() {
    const { request } = await import('undici');
    return async (url, body) => (await request(url, { method, headers, body })).body.text();
  },
  async got() {
    const { default: got } = await import('got');
    return (url, body) => got(url, { method, headers, body });
  },
};

const send = await clients[library]();
let next = 0;
async function work() {
  while (next < Number(count)) {
    const row = next++;
    await send(`${origin}/items/${row}`, method === 'POST' ? `{"amount":${row},"note":"refund"}` : undefined);
  }
}
await Promise.all(Array.from({ length: Number(concurrency) }, work));
