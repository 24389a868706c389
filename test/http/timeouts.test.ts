import { expect, onTestFinished, test, vi } from 'vitest';
import { Timeouts } from '../../src/http/timeouts.js';

test('a timeout is never early, counts no time spent suspended, and leaves no timer', () => {
  vi.useFakeTimers();
  let suspendedMs = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => Date.now() + suspendedMs);
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const timeouts = new Timeouts();
  const timed = { deadlineMs: timeouts.deadlineIn(1000), timeOut: vi.fn(() => timeouts.delete(timed, slot)) };
  const slot = timeouts.add(timed);
  vi.advanceTimersByTime(500);
  suspendedMs = 60_000;
  vi.advanceTimersByTime(499);
  expect(timed.timeOut).not.toHaveBeenCalled();
  vi.advanceTimersByTime(41);
  expect([timed.timeOut.mock.calls.length, vi.getTimerCount()]).toEqual([1, 0]);
});
