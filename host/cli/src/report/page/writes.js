// Who wrote which file, and which files two agents wrote at overlapping times.

/**
 * @typedef {import("./lanes.js").Mark} Write
 * @typedef {import("./lanes.js").Lane} Writer
 *
 * @typedef {object} WrittenFile
 * @property {string} path
 * @property {Write[]} writes
 * @property {Map<Writer, {first: number, last: number}>} periods In the log's own order.
 * @property {boolean} hasOverlap
 */

/**
 * Also marks the writes to files that have an overlap.
 * @param {Write[]} marks
 */
export function toFiles(marks) {
  /** @type {Map<string, {path: string, writes: Write[]}>} */
  const histories = new Map();
  for (const mark of marks) {
    const [event] = mark.events;
    if (mark.type !== "file" || event.type === "directory") continue;
    // Editors write a draft and rename it, so the work on the draft is work on the file.
    const draftKey = `${event.sandbox} ${event.from}`;
    const draft = (event.kind === "file.rename" && histories.get(draftKey)?.writes) || [];
    const isOwnDraft = draft.every(({ lane }) => authorOf(lane) === authorOf(mark.lane));
    if (isOwnDraft) histories.delete(draftKey);

    const path = String(event.path ?? event.to);
    const key = `${event.sandbox} ${path}`;
    const history = histories.get(key) ?? { path, writes: [] };
    histories.set(key, history);
    if (isOwnDraft) for (const write of draft) history.writes.push(write);
    history.writes.push(mark);
  }
  const files = [...histories.values()].map(({ path, writes }) => toFile(path, writes));
  return files.sort((a, b) => Number(b.hasOverlap) - Number(a.hasOverlap));
}

/**
 * @param {string} path
 * @param {Write[]} writes
 * @returns {WrittenFile}
 */
function toFile(path, writes) {
  /** @type {WrittenFile["periods"]} */
  const periods = new Map();
  for (const write of writes.sort((a, b) => a.events[0].seq - b.events[0].seq)) {
    const [event, closing] = write.events;
    const last = write.isUnended ? Infinity : (closing ?? event).seq;
    const author = authorOf(write.lane);
    const period = periods.get(author) ?? { first: event.seq, last };
    periods.set(author, { first: period.first, last: Math.max(period.last, last) });
  }
  // Periods are in the order that they begin, so any overlap shows between two neighbours.
  const inOrder = [...periods.values()];
  const hasOverlap = inOrder.some((period, i) => i > 0 && period.first < inOrder[i - 1].last);
  if (hasOverlap) for (const write of writes) write.type = "overlap";
  return { path, writes, periods, hasOverlap };
}

/**
 * A command writes for the agent that ran it, or for the owner's guest that it descends from.
 * @param {Writer} lane
 */
function authorOf(lane) {
  while (!lane.isAgent && lane.parent) lane = lane.parent;
  return lane;
}
