import fc from 'fast-check';

const hex = (character, width) => character.charCodeAt(0).toString(16).padStart(width, '0');
const json = (text) => JSON.stringify(text).slice(1, -1);
const NAMES = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;', '/': '&#x2F;' };

/** How servers escape what they echo. */
export const ESCAPES = {
  usual: [
    (text) => text,
    json,
    (text) => json(text).replaceAll('/', '\\/'),
    (text) => text.replace(/[^\w ./=:;#%-]/g, (character) => `\\u${hex(character, 4).toUpperCase()}`),
    (text) => text.replace(/[&<>"'/]/g, (character) => NAMES[character]),
    encodeURIComponent,
    (text) => encodeURIComponent(text).replace(/%../g, (sequence) => sequence.toLowerCase()),
    (text) => new URLSearchParams({ '': text }).toString().slice(1),
  ],
  everyCharacter: [
    (text) => text.replace(/./g, (character) => `\\u${hex(character, 4)}`),
    (text) => text.replace(/./g, (character) => `&#${character.charCodeAt(0)};`),
    (text) => text.replace(/./g, (character) => `&#x${hex(character, 2)};`),
    (text) => Buffer.from(text).toString('hex').replace(/../g, '%$&'),
  ],
};

/** Each begins with `hush` and ends with `Zq9`, so that a part which is left can be seen. */
export const credentials = fc
  .array(fc.constantFrom(...'abXY019/+=&%"\'\\<>#;:_-~é ', '%2F', '&amp;', '\\n'), { minLength: 1, maxLength: 24 })
  .map((middle) => `hush${middle.join('')}Zq9`);
