export const EXIT = { ok: 0, notAllOk: 1, usage: 2, stopped: 3, SIGHUP: 129, SIGINT: 130, SIGTERM: 143 } as const;
