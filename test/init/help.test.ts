import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { HELP_TOPICS } from '../../src/cli/help.js';
import { dashed, OPTIONS } from '../../src/options/table.js';
import { FILTERS } from '../../src/request/filters/table.js';
import { workspace } from '../support/cli.js';

const shown = async (...args: string[]) => (await workspace().exits(0, args)).stdout;

test.each(['--help', 'run --help', 'resume -h', 'init --help', 'help run'])('%s fits 40 lines of 80', async (args) => {
  const lines = (await shown(...args.split(' '))).trimEnd().split('\n');
  expect(lines.length).toBeLessThanOrEqual(40);
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
});

test('the short help names every topic, and the topics hold every option', async () => {
  const [short, all] = [await shown('run', '--help'), await shown('help', 'all')];
  for (const topic of HELP_TOPICS) {
    expect(short).toContain(topic);
    expect(all).toContain(await shown('help', topic).then((text) => text.trimEnd()));
  }
  for (const [name, { noFlag }] of Object.entries(OPTIONS)) {
    expect(all).toMatch(new RegExp(noFlag ? `  ${dashed(name)}:` : ` --${dashed(name)}\\s`));
  }
});

test('help names every filter', async () => {
  const help = await shown('help', 'templates');
  for (const name of Object.keys(FILTERS)) expect(help).toMatch(new RegExp(`^  (\\S+, )*${name}\\b`, 'm'));
});

test("a flag's name finds its topic, and a slip gets a guess", async () => {
  expect(await shown('help', 'backoff-cap')).toBe(await shown('help', 'retries'));
  expect((await workspace().exits(2, ['help', 'pasing'])).stderr).toContain('"pacing"?');
});

test("one of curl's flags points to ours", async () => {
  const { stderr } = await workspace().exits(2, ['run', 'jobs.csv', '-dpassword=hush']);
  expect(stderr).toMatch(/--json.*--curl/s);
  expect(stderr).not.toContain('hush');
});

test.each([
  ['re', 'resume report'],
  ['run jobs.csv --backoff', '--backoff-base --backoff-cap'],
  ['run jobs.csv --effect ', 'read set create'],
  ['init --recipe up', 'update upsert'],
  ['help pa', 'pages pacing'],
])('bash completes "ratebatch %s"', async (typed, offered) => {
  const words = ['ratebatch', ...typed.split(' ')];
  const ask = `COMP_WORDS=(${words.map((word) => `'${word}'`).join(' ')}); COMP_CWORD=${words.length - 1}; _ratebatch`;
  const input = `${await shown('completion', 'bash')}\n${ask}\necho "\${COMPREPLY[*]}"`;
  expect(execFileSync('bash', { input, encoding: 'utf8' }).trim()).toBe(offered);
});

test.each([
  ['zsh', "(default\\: by the method)]:value:(read set create)'"],
  ['fish', "-l effect -r -f -a 'read set create'"],
])('the script for %s has the choices of a flag', async (shell, line) => {
  expect(await shown('completion', shell)).toContain(line);
});
