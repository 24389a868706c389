import { createServer } from 'node:http';
import { type Scripted, type Seen, startApi } from '../support/api.js';

/** The API that the stored folders were begun against. Each of its calls is answered the same way every time. */
function answerOfStoredApi({ method, url, body }: Seen): Scripted {
  const { pathname, searchParams } = new URL(url, 'http://api.test');
  const page = Number(searchParams.get('page') ?? 1);
  if (pathname === '/list') {
    return { body: [`item ${page}`], headers: page < 4 ? { link: `</list?page=${page + 1}>; rel="next"` } : {} };
  }
  if (pathname === '/exports') return { status: 202, headers: { location: `/jobs/${JSON.parse(body).order}` } };
  if (method === 'GET') return { body: { id: `done ${pathname}` } };
  const sent = JSON.parse(body);
  return { body: Array.isArray(sent) ? sent.map(({ order }) => ({ id: `r-${order}` })) : { id: `r-${sent.order}` } };
}

/** A row's origin is part of what it is known by, so the stored folders reach a test's server as their proxy. */
export async function startStoredApi() {
  const server = createServer().on('connect', (_, socket) => {
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    server.emit('connection', socket);
  });
  const api = await startApi(answerOfStoredApi, server);
  const calls = () =>
    api.seen.map(({ method, url, body, headers }) => ({
      call: `${method} ${url.replace(/^http:\/\/[^/]+/, '')} ${body}`.trim(),
      key: headers['idempotency-key'],
    }));
  return { calls, env: { HTTP_PROXY: api.origin, API_TOKEN: 'second-token' } };
}
