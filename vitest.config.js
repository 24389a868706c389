import { defineConfig } from 'vitest/config';

/** These replace `node:fs`. The others share their worker's modules, which spares loading and compiling them each time. */
const ISOLATED = ['test/journal/run-folder.test.ts', 'test/output/draft-files.test.ts'];

export default defineConfig({
  test: {
    maxWorkers: '100%',
    testTimeout: 120_000,
    hookTimeout: 60_000,
    projects: [
      { extends: true, test: { name: 'isolated', include: ISOLATED } },
      {
        extends: true,
        test: {
          name: 'shared',
          include: ['test/**/*.test.ts'],
          exclude: ['test/browser/**', ...ISOLATED],
          isolate: false,
        },
      },
    ],
  },
});
