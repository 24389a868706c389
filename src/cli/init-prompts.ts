import { type CANCEL_SYMBOL, isCancel, type Option, select, text } from '@clack/prompts';
import { RatebatchError } from '../errors.js';
import type { Choice, Prompter } from '../init/interview.js';
import type { Io } from './io.js';

const MAX_SHOWN_CHOICES = 12;

export function terminalAsker({ stdin: input, stdout: output }: Io): Prompter {
  return {
    async choose<Value>(message: string, choices: readonly Choice<Value>[], initialValue?: Value): Promise<Value> {
      const options = choices as Option<Value>[];
      return answered(await select({ message, options, initialValue, maxItems: MAX_SHOWN_CHOICES, input, output }));
    },
    async type(message, initialValue, objection) {
      const validate = (answer = ''): string | undefined => objection(answer.trim());
      return answered(await text({ message, initialValue, validate, input, output })).trim();
    },
  };
}

function answered<Value>(answer: Value | typeof CANCEL_SYMBOL): Value {
  if (isCancel(answer)) throw new RatebatchError('Stopped. No job was written.');
  return answer;
}
