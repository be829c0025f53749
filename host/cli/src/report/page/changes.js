// Pairs the tasks of two batches by their ids, and says which got better and which worse.

import { grouped, meanScore } from "./rollouts.js";

/** Means of the same scores, added in another order, differ by less. */
const ROUNDING = 1e-12;

/**
 * @typedef {object} Outcome How a task did in one batch.
 * @property {import("./rollouts.js").Rollout[]} rollouts
 * @property {number | null} mean
 * @property {number} scored The share of its rollouts that have a score.
 * @property {number} ok The share that are ok.
 *
 * @typedef {object} Change
 * @property {string} id
 * @property {import("./rollouts.js").Task} [task]
 * @property {Outcome | null} before
 * @property {Outcome | null} after
 * @property {number | null} difference In its mean score.
 * @property {string} verdict One of VERDICTS.
 * @property {boolean} isEdited The two batches give it different fields.
 */

export const VERDICTS = ["worse", "better", "same", "unpaired"];

/**
 * @param {import("./rollouts.js").Rollout[] | undefined} rollouts
 * @returns {Outcome | null}
 */
function outcomeOf(rollouts) {
  if (!rollouts) return null;
  const scored = rollouts.filter(({ score }) => score !== null).length / rollouts.length;
  const ok = rollouts.filter(({ status }) => status === "ok").length / rollouts.length;
  return { rollouts, mean: meanScore(rollouts), scored, ok };
}

/**
 * @param {string} id
 * @param {Outcome | null} before
 * @param {Outcome | null} after
 * @returns {Change}
 */
function changeOf(id, before, after) {
  const [old, task] = [before?.rollouts[0].task, after?.rollouts[0].task];
  if (!before || !after) {
    return {
      id,
      task: task ?? old,
      before,
      after,
      difference: null,
      verdict: "unpaired",
      isEdited: false,
    };
  }
  let difference = null;
  if (before.mean !== null && after.mean !== null) {
    difference = after.mean - before.mean;
    if (Math.abs(difference) <= ROUNDING * Math.abs(before.mean)) difference = 0;
  }
  const gain = difference || after.scored - before.scored || after.ok - before.ok;
  const verdict = gain > 0 ? "better" : gain < 0 ? "worse" : "same";
  return {
    id,
    task,
    before,
    after,
    difference,
    verdict,
    isEdited: Boolean(old && task && old[0] !== task[0]),
  };
}

/**
 * The tasks that got worse come first, and of those the ones that lost most.
 * @param {import("./rollouts.js").Batch} earlier
 * @param {import("./rollouts.js").Batch} later
 */
export function toChanges(earlier, later) {
  const [before, after] = [earlier, later].map(({ recorded }) => grouped(recorded, ({ id }) => id));
  const ids = [...new Set([...after.keys(), ...before.keys()])];
  const changes = ids.map((id) =>
    changeOf(id, outcomeOf(before.get(id)), outcomeOf(after.get(id))),
  );
  const size = (/** @type {Change} */ { difference }) => Math.abs(difference ?? 0);
  return changes.sort(
    (a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) || size(b) - size(a),
  );
}
