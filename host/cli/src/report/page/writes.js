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
  /** @type {Map<string, WrittenFile>} */
  const files = new Map();
  for (const mark of marks) {
    const [event, closing] = mark.events;
    if (mark.type !== "file" || event.type === "directory") continue;
    const last = mark.isUnended ? Infinity : (closing ?? event).seq;
    const path = String(event.path ?? event.to);
    const key = `${event.sandbox} ${path}`;
    /** @type {WrittenFile} */
    const file = files.get(key) ?? { path, writes: [], periods: new Map(), hasOverlap: false };
    files.set(key, file);
    file.writes.push(mark);
    const author = authorOf(mark.lane);
    const period = file.periods.get(author) ?? { first: event.seq, last };
    file.periods.set(author, { first: period.first, last: Math.max(period.last, last) });
  }
  for (const file of files.values()) {
    // Periods are in the order that they begin, so any overlap shows between two neighbours.
    const periods = [...file.periods.values()];
    file.hasOverlap = periods.some((period, i) => i > 0 && period.first < periods[i - 1].last);
    if (file.hasOverlap) for (const write of file.writes) write.type = "overlap";
  }
  return [...files.values()].sort((a, b) => Number(b.hasOverlap) - Number(a.hasOverlap));
}

/**
 * A command writes for the agent that ran it, or for the owner's guest that it descends from.
 * @param {Writer} lane
 */
function authorOf(lane) {
  while (!lane.isAgent && lane.parent) lane = lane.parent;
  return lane;
}
