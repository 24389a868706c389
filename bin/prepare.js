import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// A global install from git, or `npm pack` in a fresh clone, gets here without the compiler.
if (!existsSync('node_modules/typescript')) {
  execSync('npm ci --global=false --include=dev --ignore-scripts', { stdio: 'inherit' });
}
execSync('tsc', { stdio: 'inherit' });
