// The tables under a timeline.

import { el } from "./dom.js";
import { duration, excerpt } from "./format.js";
import { argumentsOf, authorOf } from "./lanes.js";
import { Table } from "./table.js";

/** @typedef {import("./table.js").Column<import("./lanes.js").Mark>} MarkColumn */

/**
 * A column of times, which filters by milliseconds.
 * @param {string} title
 * @param {(mark: import("./lanes.js").Mark) => number} micros
 * @returns {MarkColumn}
 */
function timeColumn(title, micros) {
  return { title, value: (mark) => micros(mark) / 1e3, show: (mark) => duration(micros(mark)) };
}

/**
 * @param {number} origin
 * @returns {MarkColumn[]}
 */
function whenAndWho(origin) {
  return [
    timeColumn("At", ({ start }) => start - origin),
    { title: "Agent", value: ({ lane }) => authorOf(lane).name },
    { title: "Guest", value: ({ lane }) => lane.name },
  ];
}

/**
 * A column of outcomes, which are red where `isBad`.
 * @param {string} title
 * @param {(mark: import("./lanes.js").Mark) => string} value
 * @returns {MarkColumn}
 */
function outcomeColumn(title, value) {
  const isBad = (/** @type {import("./lanes.js").Mark} */ mark) =>
    mark.isBad || mark.type === "denied";
  return { title, value, show: (mark) => el("span", isBad(mark) ? "bad" : "", value(mark)) };
}

/**
 * @param {import("./writes.js").WrittenFile[]} rows
 * @param {(file: import("./writes.js").WrittenFile) => void} open
 */
export function filesTable(rows, open) {
  /** @type {import("./table.js").Column<import("./writes.js").WrittenFile>[]} */
  const columns = [
    { title: "Path", value: (file) => file.path, wraps: true },
    {
      title: "Written by",
      name: "agent",
      value: (file) => file.periods.map(({ author }) => author.name),
      show: (file) => excerpt(file.periods.map(({ author }) => author.name).join(", "), 300),
      wraps: true,
    },
    { title: "Changes", value: (file) => file.writes.length },
    {
      title: "Overlap",
      value: (file) => (file.hasOverlap ? "overlap" : null),
      show: (file) => file.hasOverlap && el("b", "bad", "overlap"),
    },
  ];
  return rows.length > 0 && new Table({ id: "files", columns, rows, open }).element;
}

/**
 * Denials come first, or a model's many requests would bury them.
 * @param {import("./lanes.js").Run} run
 * @param {(mark: import("./lanes.js").Mark) => void} open
 */
export function networkTable({ marks, start }, open) {
  const rows = marks.filter(({ events }) => events[0].kind === "network");
  rows.sort((a, b) => Number(b.type === "denied") - Number(a.type === "denied"));
  /** @type {MarkColumn[]} */
  const columns = [
    ...whenAndWho(start),
    { title: "Action", value: ({ events }) => events[0].action ?? null },
    { title: "Destination", value: ({ events }) => events[0].destination ?? null, wraps: true },
    outcomeColumn("Decision", ({ type }) => (type === "denied" ? "denied" : "allowed")),
  ];
  if (rows.some(({ type }) => type === "denied")) {
    columns.push({
      title: "Rule that would allow it",
      name: "rule",
      value: ({ type, events }) => (type === "denied" ? (events[0].rule ?? "none would") : null),
      wraps: true,
    });
  }
  return rows.length > 0 && new Table({ id: "network", columns, rows, open }).element;
}

/**
 * @param {import("./lanes.js").Run} run
 * @param {(mark: import("./lanes.js").Mark) => void} open
 */
export function requestsTable({ marks, start }, open) {
  const rows = marks.filter(({ type }) => type === "http");
  /** @type {MarkColumn[]} */
  const columns = [
    ...whenAndWho(start),
    { title: "Method", value: ({ events }) => events[0].method ?? null },
    { title: "Destination", value: ({ events }) => events[0].destination ?? null, wraps: true },
    outcomeColumn("Status", ({ events }) => String(events[0].status ?? "none")),
    timeColumn("Duration", ({ start, end }) => end - start),
  ];
  if (rows.some(({ events }) => events[0].error)) {
    columns.push({ title: "Error", value: ({ events }) => events[0].error ?? null, wraps: true });
  }
  return rows.length > 0 && new Table({ id: "requests", columns, rows, open }).element;
}

/**
 * @param {import("./lanes.js").Run} run
 * @param {(mark: import("./lanes.js").Mark) => void} open
 */
export function guestsTable({ marks, start, hasArguments }, open) {
  const rows = marks.filter(({ type }) => type === "life");
  /** @type {MarkColumn[]} */
  const columns = [
    ...whenAndWho(start),
    outcomeColumn("Status", ({ events: [, exit] }) => {
      return exit ? `${exit.status}${exit.exit_code ? ` (${exit.exit_code})` : ""}` : "not ended";
    }),
    timeColumn("Duration", ({ start, end }) => end - start),
  ];
  if (hasArguments) {
    columns.push({
      title: "Arguments",
      value: ({ lane }) => argumentsOf(lane),
      show: ({ lane }) => el("code", "", excerpt(argumentsOf(lane) ?? "", 300)),
      wraps: true,
    });
  }
  return rows.length > 0 && new Table({ id: "guests", columns, rows, open }).element;
}
