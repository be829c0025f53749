// Joins the files that were written, which `writes.rs` found, to the marks of their changes.

import { authorOf } from "./lanes.js";

/**
 * @typedef {import("./lanes.js").Mark} Write
 *
 * @typedef {object} Period One agent's time on a file.
 * @property {import("./lanes.js").Lane} author
 * @property {number} start
 * @property {number} end
 * @property {boolean} overlaps
 *
 * @typedef {object} WrittenFile
 * @property {string} path
 * @property {Write[]} writes
 * @property {Period[]} periods In the order that they begin.
 * @property {boolean} hasOverlap
 *
 * @typedef {object} FoundFile Each number is a place in the log.
 * @property {number[]} writes
 * @property {{first: number, last: number, overlaps: boolean}[]} periods
 */

/**
 * Also marks the writes to files that have an overlap.
 * @param {FoundFile[]} found
 * @param {import("./lanes.js").Run} run
 * @returns {WrittenFile[]}
 */
export function toFiles(found, { markAt }) {
  const writeAt = (/** @type {number} */ place) => /** @type {Write} */ (markAt[place]);
  const files = found.map((file) => {
    const writes = file.writes.map(writeAt);
    const periods = file.periods.map(({ first, last, overlaps }) => {
      const { lane, start } = writeAt(first);
      return { author: authorOf(lane), start, end: writeAt(last).end, overlaps };
    });
    const hasOverlap = periods.some((period) => period.overlaps);
    if (hasOverlap) for (const write of writes) write.type = "overlap";
    const [latest] = writes[writes.length - 1].events;
    return { path: latest.path ?? latest.to, writes, periods, hasOverlap };
  });
  return files.sort((a, b) => Number(b.hasOverlap) - Number(a.hasOverlap));
}
