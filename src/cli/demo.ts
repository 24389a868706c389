import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { SandboxAnswer, SandboxRequest } from '../sandbox/options.js';
import { startSandbox } from '../sandbox/server.js';
import { showRun } from './commands.js';
import type { Io } from './io.js';

const SAMPLE = fileURLToPath(new URL('../../fixtures/demo.csv', import.meta.url));
const LIMIT = { count: 40, windowMs: 2000 };
const STUMBLING_PATH = '/contacts/1042';

export async function demo(io: Io, out: string | undefined): Promise<void> {
  let hasStumbled = false;
  const respond = ({ path, body }: SandboxRequest): SandboxAnswer => {
    if (path !== STUMBLING_PATH || hasStumbled) return { status: 200, body: { updated: true, ...JSON.parse(body) } };
    hasStumbled = true;
    return { status: 503, headers: { 'retry-after': 1 }, body: { message: 'Briefly down for maintenance.' } };
  };
  const api = await startSandbox({ limits: [LIMIT], latencyMs: 40, respond });
  const flags = {
    method: 'PATCH',
    url: `${api.url}/contacts/{{Contact ID}}`,
    json: '{"email":"{{Email}}","zip":"{{Post Code|omit}}"}',
    pick: ['updated=$.updated'],
  };
  io.stderr.write(
    `A local API allows ${LIMIT.count} requests every ${LIMIT.windowMs / 1000}s, and will stumble once. ratebatch is told neither.\n\n` +
      `$ ratebatch run demo.csv -X PATCH --url '${flags.url}' \\\n    --json '${flags.json}' --pick '${flags.pick}'\n\n`,
  );
  // The API is on this machine, where a proxy could not reach it.
  io.env.no_proxy = '*';
  try {
    const folder = out ?? mkdtempSync(join(tmpdir(), 'ratebatch-demo-'));
    await showRun(io, SAMPLE, { ...flags, fresh: true, out: folder });
  } finally {
    await api.close();
  }
}
