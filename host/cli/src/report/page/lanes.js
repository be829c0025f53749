// Turns events into one lane per guest, each with the marks to draw on it.

/**
 * @typedef {{sandbox: string, seq: number, time_us: number, guest: string | null, kind: string}
 *   & Record<string, any>} LogEvent
 *
 * @typedef {object} Mark
 * @property {string} type Its class in the style sheet.
 * @property {string} title
 * @property {number} start
 * @property {number} end
 * @property {LogEvent[]} events
 * @property {Lane} lane
 * @property {boolean} [isBad]
 * @property {boolean} [isUnended] The log stops before it does.
 * @property {Lane} [to] Whom a message is for.
 * @property {Mark} [cause] The message that the launcher or the sender was answering.
 * @property {LogEvent} [item] What the model said, or the tool returned.
 *
 * @typedef {object} Lane
 * @property {string} name
 * @property {string} sandbox
 * @property {boolean} isAgent
 * @property {Lane | null} parent
 * @property {Lane} [author] The agent that a command runs for, or else the owner's guest above it.
 * @property {Lane[]} children
 * @property {Mark[]} marks
 * @property {Mark} [life]
 * @property {LogEvent[]} [transcript]
 *
 * @typedef {object} Run
 * @property {Lane[]} roots
 * @property {Lane[]} lanes
 * @property {Mark[]} marks
 * @property {(Mark | undefined)[]} markAt The mark that each event began, in the log's order.
 * @property {boolean} hasArguments
 * @property {number} start
 * @property {number} end
 */

const CALL_TYPES = new Map([
  ["guest.model_call", "model"],
  ["guest.tool_call", "tool"],
]);

class RunBuilder {
  /** @type {Map<string, Map<string | null, Lane>>} */
  sandboxes = new Map();
  /** @type {Lane[]} */
  lanes = [];
  /** @type {Mark[]} */
  marks = [];
  /** Marks that a later event will end. @type {Map<Lane, Map<string, Mark[]>>} */
  unended = new Map();
  /** The events that queued messages. @type {Map<string, LogEvent>} */
  sent = new Map();
  /** The marks of messages being answered. @type {Map<string, Mark>} */
  answers = new Map();
  /** Each lane's calls that have no transcript item yet. @type {Map<Lane, Mark[]>} */
  calls = new Map();

  /** @param {string} firstSandbox */
  constructor(firstSandbox) {
    this.firstSandbox = firstSandbox;
  }

  /**
   * @param {string} sandbox
   * @param {string | null} guest
   */
  lane(sandbox, guest) {
    let guests = this.sandboxes.get(sandbox);
    if (!guests) this.sandboxes.set(sandbox, (guests = new Map()));
    let lane = guests.get(guest ?? null);
    if (!lane) {
      const name = `${guest ?? "(owner)"}${sandbox === this.firstSandbox ? "" : " (fork)"}`;
      lane = { name, sandbox, isAgent: false, parent: null, children: [], marks: [] };
      guests.set(guest ?? null, lane);
      this.lanes.push(lane);
    }
    return lane;
  }

  /**
   * Adds a mark that ends at `event`, and that began `length` before it.
   * @param {LogEvent} event
   * @param {string} type
   * @param {string} title
   */
  mark(event, type, title, length = 0, lane = this.lane(event.sandbox, event.guest)) {
    const end = event.time_us;
    /** @type {Mark} */
    const mark = {
      type,
      title,
      start: end - length,
      end,
      events: [event],
      lane,
      isBad: false,
      isUnended: false,
    };
    if (event.cause !== undefined) mark.cause = this.answers.get(`${event.sandbox} ${event.cause}`);
    lane.marks.push(mark);
    this.marks.push(mark);
    return mark;
  }

  /**
   * @param {string} what
   * @param {Mark} mark
   */
  begin(what, mark) {
    let open = this.unended.get(mark.lane);
    if (!open) this.unended.set(mark.lane, (open = new Map()));
    mark.isUnended = true;
    if (!open.get(what)?.push(mark)) open.set(what, [mark]);
    return mark;
  }

  /**
   * @param {string} what
   * @param {LogEvent} event
   */
  finish(what, event) {
    const lane = this.lane(event.sandbox, event.guest);
    const open = this.unended.get(lane);
    const mark = open?.get(what)?.pop();
    if (!open || !mark) return;
    if (!open.get(what)?.length) open.delete(what);
    if (!open.size) this.unended.delete(lane);
    mark.events.push(event);
    mark.end = event.time_us;
    mark.isUnended = false;
    mark.isBad = !["ok", "stopped", undefined].includes(event.status);
  }

  /** @param {LogEvent} event */
  add(event) {
    const { kind, sandbox, path } = event;
    if (kind === "launch") {
      this.launch(event);
    } else if (kind === "exit") {
      this.finish("life", event);
    } else if (kind === "message") {
      this.sent.set(`${sandbox} ${event.id}`, event);
      this.mark(event, "send", `message to ${event.to}`).to = this.lane(sandbox, event.to);
    } else if (kind === "message.start") {
      const sent = this.sent.get(`${sandbox} ${event.id}`);
      const title = `message from ${sent?.guest ?? "the owner"}`;
      const mark = this.begin(`message ${event.id}`, this.mark(event, "message", title));
      if (sent) mark.events.unshift(sent);
      this.answers.set(`${sandbox} ${event.id}`, mark);
    } else if (kind === "reply") {
      this.finish(`message ${event.id}`, event);
    } else if (kind === "turn.wait") {
      const title = `wait for the turn, held by ${event.holder}`;
      this.mark(event, "wait", title, event.duration_us, this.lane(sandbox, event.for));
    } else if (kind === "file.open") {
      this.begin(`file ${path}`, this.mark(event, "file", `write ${path}`));
    } else if (kind === "file.close") {
      this.finish(`file ${path}`, event);
    } else if (kind.startsWith("file.")) {
      this.mark(event, "file", `${kind.slice(5)} ${path ?? `${event.from} to ${event.to}`}`);
    } else if (kind === "network") {
      const title = `${event.allowed ? "" : "denied: "}${event.action} ${event.destination}`;
      this.mark(event, event.allowed ? "network" : "denied", title);
    } else if (kind === "http") {
      const title = `${event.method} ${event.destination}: ${event.error ?? event.status}`;
      const mark = this.mark(event, "http", title, Number(event.duration_us) || 0);
      mark.isBad = Boolean(event.error) || event.status >= 400;
    } else if (kind === "guest.transcript") {
      this.transcribe(event);
    } else if (kind.startsWith("guest.")) {
      this.call(event);
    } else {
      this.mark(event, ["deadlock", "limit", "lost"].includes(kind) ? "denied" : "custom", kind);
    }
  }

  /** @param {LogEvent} event */
  launch(event) {
    const lane = this.lane(event.sandbox, event.guest);
    // A launcher is launched first, so following parents can never lead in a circle.
    const parent = event.parent ? this.lane(event.sandbox, event.parent) : null;
    if (parent && parent !== lane && !lane.parent && !lane.children.length) {
      lane.parent = parent;
      parent.children.push(lane);
    }
    lane.isAgent = event.role === "agent";
    if (!lane.isAgent && lane.parent) lane.author = authorOf(lane.parent);
    lane.life = this.begin("life", this.mark(event, "life", lane.name));
  }

  /**
   * A guest chooses this data, so it may be anything.
   * @param {LogEvent} event
   */
  call(event) {
    const { kind, data } = event;
    const lane = this.lane(event.sandbox, event.guest);
    const claimed = typeof data?.duration_ms === "number" ? data.duration_ms * 1e3 : 0;
    const age = event.time_us - (lane.life?.start ?? event.time_us);
    const name = [data?.model, data?.tool].find((name) => typeof name === "string");
    const length = Math.max(0, Math.min(claimed, age));
    const mark = this.mark(event, CALL_TYPES.get(kind) ?? "custom", name ?? kind, length);
    mark.isBad = data?.ok === false;
    if (mark.type === "model") this.calls.set(lane, mark.isBad ? [] : [mark]);
    if (mark.type === "tool" && !this.calls.get(lane)?.push(mark)) this.calls.set(lane, [mark]);
  }

  /**
   * An item follows the call that it came from. One that was too large has no role.
   * @param {LogEvent} event
   */
  transcribe(event) {
    const lane = this.lane(event.sandbox, event.guest);
    (lane.transcript ??= []).push(event);
    const role = event.data?.role;
    if (role === "system" || role === "user") return;
    const waiting = this.calls.get(lane) ?? [];
    if (role === "tool" && waiting[0]?.type === "model") waiting.shift();
    const call = waiting.shift();
    if (call) call.item = event;
  }
}

/** @param {Lane} lane */
export function authorOf(lane) {
  return lane.author ?? lane;
}

/**
 * A guest's arguments as they would be typed, or null if the log does not have them.
 * @param {Lane} lane
 */
export function argumentsOf(lane) {
  const args = lane.life?.events[0].args;
  const quoted = (/** @type {string} */ word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${String(word).replaceAll("'", "'\\''")}'`;
  return Array.isArray(args) ? args.map(quoted).join(" ") : null;
}

/**
 * @param {LogEvent[]} events At least one.
 * @returns {Run}
 */
export function toRun(events) {
  const builder = new RunBuilder(events[0].sandbox);
  const { lanes, marks } = builder;
  const markAt = events.map((event) => {
    const next = marks.length;
    builder.add(event);
    return marks.at(next);
  });
  const start = marks.reduce((first, mark) => Math.min(first, mark.start), events[0].time_us);
  const end = events.reduce((last, event) => Math.max(last, event.time_us), start + 1);
  for (const mark of marks) {
    const { life } = mark.lane;
    if (mark.isUnended) mark.end = life && !life.isUnended ? life.end : end;
  }
  const roots = lanes.filter((lane) => !lane.parent);
  const ownersFirst = (/** @type {Lane} */ lane) => Number(Boolean(lane.life));
  roots.sort((a, b) => ownersFirst(a) - ownersFirst(b));
  const hasArguments = lanes.some(({ life }) => life?.events[0].args);
  return { roots, lanes, marks, markAt, hasArguments, start, end };
}
