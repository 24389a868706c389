export const EXIT = { ok: 0, notAllOk: 1, usage: 2, stopped: 3, SIGINT: 130, SIGTERM: 143 } as const;
