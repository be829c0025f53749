// The parts of WASI that the agent uses, as componentize-js presents them.

declare module "wasi:cli/environment@0.2.12" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.12" {
  interface OutputStream extends Disposable {
    blockingWriteAndFlush(contents: Uint8Array): void;
  }

  interface Descriptor extends Disposable {
    openAt(
      pathFlags: { symlinkFollow?: boolean },
      path: string,
      openFlags: { create?: boolean },
      flags: { write?: boolean },
    ): Descriptor;
    appendViaStream(): OutputStream;
  }

  export function getDirectories(): [Descriptor, string][];
}
