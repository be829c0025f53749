// An agent that keeps notes in the shared workspace and counts its messages.

import { getEnvironment } from "wasi:cli/environment@0.2.12";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

// The most that WASI takes in one blocking write.
const CHUNK = 4096;

let count = 0;

/**
 * @param {string} name
 * @param {string} text
 */
function append(name, text) {
  const directories = getDirectories();
  /** @type {Disposable[]} */
  const opened = directories.map(([directory]) => directory);
  try {
    const [workspace] = directories.find(([, path]) => path === "/") ?? [];
    if (!workspace) throw "the sandbox has no workspace";
    const file = workspace.openAt({}, name, { create: true }, { write: true });
    opened.push(file);
    const stream = file.appendViaStream();
    opened.push(stream);
    const bytes = new TextEncoder().encode(text);
    for (let start = 0; start < bytes.length; start += CHUNK) {
      stream.blockingWriteAndFlush(bytes.slice(start, start + CHUNK));
    }
  } finally {
    // The collector may come too late for the sandbox's limit on open files.
    for (const resource of opened.reverse()) resource[Symbol.dispose]();
  }
}

export const handler = {
  /**
   * A thrown string is the agent's error. Anything else that is thrown ends the agent.
   * @param {{ text(): string }} request
   */
  handle(request) {
    count += 1;
    const text = request.text();
    const role = new Map(getEnvironment()).get("ROLE");
    if (role === undefined) throw "set ROLE";
    try {
      append("notes.txt", `${role}: ${text}\n`);
    } catch (error) {
      throw `cannot write /notes.txt: ${error}`;
    }
    return `js agent ${role} answered message ${count}: ${text}`;
  },
};
