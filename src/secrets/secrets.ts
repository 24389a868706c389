export { digestOf, isCredentialName, secretsOf as echoForms } from './credentials.js';
export { MASK, mask as scrub } from './mask.js';
