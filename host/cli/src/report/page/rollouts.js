// A batch as the page holds it, and the addresses of its parts.

import { addressOf } from "./address.js";
import { block, blockValue } from "./data.js";

/**
 * @typedef {object} Rollout
 * @property {number} row Its line among the results, from 0.
 * @property {string} id
 * @property {number} index
 * @property {number} repeat
 * @property {string} status
 * @property {number | null} score
 * @property {number | null} duration_ms
 * @property {string | null} events
 * @property {string} [cause] Why it is not ok, or has no score.
 * @property {string} [damage] What is wrong with its log. It completes "The event log …".
 * @property {string[]} marks
 * @property {Task} [task]
 *
 * @typedef {[digest: number, fields: Record<string, string>]} Task
 *
 * @typedef {object} Batch
 * @property {"earlier" | null} side
 * @property {string} prefix How the ids of its blocks begin.
 * @property {string} title
 * @property {Rollout[]} rollouts In the order of the tasks.
 * @property {Rollout[]} recorded Without those in which the host failed, which count in nothing.
 * @property {string[]} fieldNames The names of its tasks' fields.
 */

export const MARKS = new Map([
  ["denied", "network denial"],
  ["overlap", "overlapping writes"],
  ["damaged", "damaged or missing log"],
]);

/**
 * @param {Batch["side"]} side
 * @returns {Batch | null}
 */
export function readBatch(side) {
  const prefix = side ? `${side}-` : "";
  /** @type {Rollout[] | null} */
  const rollouts = block(`${prefix}rollouts`);
  if (!rollouts) return null;
  /** @type {Task[]} */
  const tasks = block(`${prefix}tasks`) ?? [];
  rollouts.forEach((rollout, row) =>
    Object.assign(rollout, { row, task: tasks[rollout.index - 1] }),
  );
  rollouts.sort((a, b) => a.index - b.index || a.repeat - b.repeat);
  const names = new Set();
  for (const [, fields] of tasks) for (const name in fields) names.add(name);
  const recorded = rollouts.filter(({ status }) => status !== "infrastructure");
  return {
    side,
    prefix,
    title: blockValue(`${prefix}title`),
    rollouts,
    recorded,
    fieldNames: [...names],
  };
}

/**
 * @param {Task | undefined} task
 * @param {string} name
 */
export function fieldOf(task, name) {
  return task && Object.hasOwn(task[1], name) ? task[1][name] : null;
}

/**
 * Filter names for the tasks' fields: `task.NAME`, and `NAME` too unless it is `taken`.
 * @param {Batch} batch
 * @param {string[]} taken
 * @returns {Map<string, (row: {task?: Task}) => import("./filter.js").Cell>}
 */
export function taskNames({ fieldNames }, taken) {
  const names = new Map();
  for (const name of fieldNames) {
    const value = (/** @type {{task?: Task}} */ { task }) => fieldOf(task, name);
    if (!taken.includes(name)) names.set(name, value);
    names.set(`task.${name}`, value);
  }
  return names;
}

/**
 * A cause without the numbers and quotations that differ from one task to the next.
 * @param {string} cause
 */
export function kindOfCause(cause) {
  return cause
    .replace(/"[^"]*"|(?<!\w)'[^']*'(?!\w)/g, '"…"')
    .replace(/(?<!\w|exit code |status |HTTP )\d+(\.\d+)?/g, "…");
}

/** @param {Rollout[]} rollouts */
export function meanScore(rollouts) {
  let [total, count] = [0, 0];
  for (const { score } of rollouts) {
    if (score === null) continue;
    total += score;
    count += 1;
  }
  return count ? total / count : null;
}

/**
 * @template T, Key
 * @param {T[]} items
 * @param {(item: T) => Key} keyOf
 */
export function grouped(items, keyOf) {
  /** @type {Map<Key, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/**
 * @param {Batch} batch
 * @param {Rollout} rollout
 */
export function rolloutAddress({ side }, { id, repeat }) {
  return addressOf({ task: id, repeat: repeat || null, batch: side });
}

/**
 * @param {Batch} batch
 * @param {string} [filter]
 */
export function tableAddress({ side }, filter) {
  return addressOf({ all: "", batch: side, filter: filter ?? null });
}
