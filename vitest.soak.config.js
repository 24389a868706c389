import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.sweep.test.ts'],
    env: { RATEBATCH_SOAK: '1' },
    maxWorkers: '100%',
    testTimeout: 900_000,
  },
});
