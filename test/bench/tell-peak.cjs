// Loaded first by a measured process, to give its peak resident memory on descriptor 3.
process.on('exit', () => require('node:fs').writeSync(3, String(process.resourceUsage().maxRSS)));
