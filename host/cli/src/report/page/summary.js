// Why a batch scored what it did. Each count is a link to the rollouts that it counts.

import { card, el, headline, link, paged } from "./dom.js";
import { equalTo } from "./filter.js";
import { percent, roundStep, rounded, thousands } from "./format.js";
import { MARKS, fieldOf, grouped, kindOfCause, meanScore, tableAddress } from "./rollouts.js";

const MOST_SCORES = 11;
const PAGE_BARS = 8;
const MOST_FIELD_VALUES = 50;
const MOST_FIELDS = 50;

/**
 * @typedef {object} Tally
 * @property {string} label
 * @property {string} filter
 * @property {number} count
 * @property {string} [tone]
 * @property {string} [note] Shown in place of the share of all rollouts.
 * @property {number} [length] Of its bar, from 0 to 1, in place of that share.
 */

/**
 * @param {import("./rollouts.js").Batch} batch
 * @param {string} filter
 */
function countedAddress(batch, filter) {
  const hasFaults = batch.recorded.length < batch.rollouts.length;
  return tableAddress(batch, hasFaults ? `${filter} -infrastructure` : filter);
}

/**
 * @param {import("./rollouts.js").Batch} batch
 * @param {Tally[]} tallies
 */
function barsView(batch, tallies, pageSize = PAGE_BARS) {
  const [list, all] = [el("div", "tallies"), batch.recorded.length];
  const more = paged(list, tallies, pageSize, ({ label, filter, count, tone, note, length }) => {
    const bar = el("i", tone);
    bar.style.width = `${100 * (length ?? count / all)}%`;
    const figures = [
      el("b", "", thousands(count)),
      el("span", "faint", note ?? percent(count, all)),
    ];
    return link(
      "tally",
      countedAddress(batch, filter),
      el("span", "", label),
      ...figures,
      el("div", "bar", count > 0 && bar),
    );
  });
  return el("div", "", list, more);
}

/** @param {import("./rollouts.js").Batch} batch */
function batchHeadline(batch) {
  const { recorded } = batch;
  /** @type {import("./dom.js").Figure[]} */
  const figures = [{ label: "rollouts", value: recorded.length, href: tableAddress(batch) }];
  const mean = meanScore(recorded);
  const scored = recorded.filter(({ score }) => score !== null);
  if (mean !== null)
    figures.push({ label: `mean score, of ${thousands(scored.length)}`, value: mean.toFixed(4) });
  for (const [status, rollouts] of new Map([
    ["ok", []],
    ...grouped(recorded, ({ status }) => status),
  ])) {
    const label = `${status} (${percent(rollouts.length, recorded.length)})`;
    const href = tableAddress(batch, `status=${status}`);
    figures.push({ label, value: rollouts.length, tone: status === "ok" ? "" : "bad", href });
    const zeros = status === "ok" ? rollouts.filter(({ score }) => score === 0).length : 0;
    if (zeros)
      figures.push({
        label: "ok, but scored 0",
        value: zeros,
        tone: "bad",
        href: tableAddress(batch, "status=ok score=0"),
      });
  }
  return headline(figures);
}

/**
 * A tally for each score if there are few, and for each range of them otherwise.
 * @param {number[]} scores In order.
 * @returns {Tally[]}
 */
function scoreTallies(scores) {
  const values = grouped(scores, (score) => score);
  if (values.size <= MOST_SCORES) {
    return [...values].map(([score, { length }]) => {
      return {
        label: rounded(score),
        filter: equalTo("score", score),
        count: length,
        tone: score === 0 ? "bad" : "",
      };
    });
  }
  const [least, most] = [scores[0], scores[scores.length - 1]];
  const step = roundStep(most / 10 - least / 10);
  const steps = Array.from({ length: 11 }, (_, i) =>
    Number(((Math.floor(least / step) + i + 1) * step).toPrecision(14)),
  );
  const edges = [least, ...new Set(steps.filter((edge) => least < edge && edge < most))];
  return edges.map((from, i) => {
    const to = edges.at(i + 1);
    const count = scores.filter(
      (score) => from <= score && (to === undefined || score < to),
    ).length;
    if (to === undefined)
      return { label: `${rounded(from)} to ${rounded(most)}`, filter: `score>=${from}`, count };
    return {
      label: `${rounded(from)} to under ${rounded(to)}`,
      filter: `score>=${from} score<${to}`,
      count,
    };
  });
}

/** @param {import("./rollouts.js").Batch} batch */
function scoresCard(batch) {
  const scores = batch.recorded.flatMap(({ score }) => score ?? []).sort((a, b) => a - b);
  if (!scores.length) return null;
  const tallies = scoreTallies(scores).reverse();
  const count = batch.recorded.length - scores.length;
  if (count) tallies.push({ label: "no score", filter: "score=none", count, tone: "faint" });
  return Object.assign(card("Scores", barsView(batch, tallies, Infinity)), { id: "scores" });
}

/** @param {import("./rollouts.js").Batch} batch */
function causesCard(batch) {
  const explained = batch.recorded.filter(({ cause }) => cause);
  /** @type {Tally[]} */
  const tallies = [...grouped(explained, ({ cause = "" }) => kindOfCause(cause))].map(
    ([kind, rollouts]) => {
      const { cause = "" } = rollouts[0];
      const label = rollouts.every((rollout) => rollout.cause === cause) ? cause : kind;
      return { label, filter: equalTo("cause", label), count: rollouts.length, tone: "bad" };
    },
  );
  const count = batch.recorded.filter(({ cause, score }) => !cause && score === 0).length;
  if (count)
    tallies.push({
      label: "scored 0, with no error",
      filter: "score=0 cause=none",
      count,
      tone: "bad",
    });
  tallies.sort((a, b) => b.count - a.count);
  return (
    tallies.length > 0 &&
    Object.assign(card("Causes of failure", barsView(batch, tallies)), { id: "causes" })
  );
}

/** @param {import("./rollouts.js").Batch} batch */
function marksCard(batch) {
  const tallies = [...MARKS].map(([mark, label]) => {
    const marked = batch.recorded.filter(({ marks }) => marks.includes(mark));
    const mean = meanScore(marked);
    const note = mean === null ? "" : `mean ${rounded(mean)}`;
    return { label, filter: `marks=${mark}`, count: marked.length, tone: "warn", note };
  });
  return Object.assign(card("Marked rollouts", barsView(batch, tallies)), { id: "marks" });
}

/**
 * Whether a field sorts the tasks into a few kinds, as a difficulty or a repository does.
 * @param {import("./rollouts.js").Task[]} tasks
 * @param {string} name
 */
function isCategory(tasks, name) {
  const values = new Set();
  for (const task of tasks) {
    const value = fieldOf(task, name) ?? "none";
    if (value.length > 60 || /[\n\r]/.test(value) || values.add(value).size > MOST_FIELD_VALUES)
      return false;
  }
  return values.size > 1 && values.size <= tasks.length / 2;
}

/** @param {import("./rollouts.js").Batch} batch */
function fieldsCard(batch) {
  const { recorded, fieldNames } = batch;
  const tasks = [...new Set(recorded.flatMap(({ task }) => (task ? [task] : [])))];
  const names = fieldNames.slice(0, MOST_FIELDS).filter((name) => isCategory(tasks, name));
  if (!names.length) return null;
  const best = recorded.reduce((best, { score }) => Math.max(best, score ?? 0), 0) || 1;
  const hasScores = meanScore(recorded) !== null;
  const [choice, bars] = [
    el("select", "", ...names.map((name) => el("option", "", name))),
    el("div"),
  ];
  const show = () => {
    const name = names[choice.selectedIndex];
    const tallies = [...grouped(recorded, ({ task }) => fieldOf(task, name) ?? "none")].map(
      ([value, rollouts]) => {
        const [mean, count] = [meanScore(rollouts), rollouts.length];
        const ok = rollouts.filter(({ status }) => status === "ok").length;
        const note = !hasScores
          ? `${percent(ok, count)} ok`
          : mean === null
            ? "no score"
            : `mean ${rounded(mean)}`;
        const length = hasScores ? Math.max(0, mean ?? 0) / best : ok / count;
        return { label: value, filter: equalTo(`task.${name}`, value), count, note, length };
      },
    );
    bars.replaceChildren(
      barsView(
        batch,
        tallies.sort((a, b) => a.length - b.length),
      ),
    );
  };
  choice.addEventListener("change", show);
  show();
  const heading = el("h3", "", el("label", "", hasScores ? "Score by " : "Status by ", choice));
  return Object.assign(el("div", "card padded", heading, bars), { id: "by-field" });
}

/** @param {import("./rollouts.js").Batch} batch */
export function summaryView(batch) {
  const cards = batch.recorded.length ? [scoresCard, causesCard, fieldsCard, marksCard] : [];
  return el(
    "div",
    "",
    batchHeadline(batch),
    el("div", "cards", ...cards.map((make) => make(batch))),
  );
}
