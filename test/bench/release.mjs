import { execSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const COMMIT = '34f28e9';
export const RELEASE = 'ratebatch 0.1';

/** The command of release 0.1, which is built from the repository's history the first time. */
export function releaseBin() {
  const home = join(tmpdir(), `ratebatch-${COMMIT}`);
  if (!existsSync(join(home, 'dist'))) {
    mkdirSync(home, { recursive: true });
    const cwd = fileURLToPath(new URL('../..', import.meta.url));
    execSync(`git archive ${COMMIT} | tar -x -C "${home}"`, { cwd });
    execSync('npm ci', { cwd: home, stdio: 'ignore' });
  }
  return join(home, 'bin/ratebatch.js');
}
