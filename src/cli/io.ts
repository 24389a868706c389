/** What a command has of its process. Tests bring their own, and so run the command without launching it. */
export interface Io {
  readonly stdin: NodeJS.ReadStream;
  readonly stdout: NodeJS.WriteStream;
  readonly stderr: NodeJS.WriteStream;
  readonly env: Record<string, string | undefined>;
  readonly cwd: string;
  exitCode?: number;
}
