// The view of one event log.

import { block, blockValue } from "./data.js";
import { fileDetails, markDetails, periodsView } from "./details.js";
import { button, el, headline, notice } from "./dom.js";
import { duration, excerpt, thousands } from "./format.js";
import { toRun } from "./lanes.js";
import { filesTable, guestsTable, networkTable, requestsTable } from "./run-tables.js";
import { Timeline } from "./timeline.js";
import { contentHint, transcriptsView } from "./transcript.js";
import { toFiles } from "./writes.js";

const HINT =
  "Click a mark for its details. Drag or swipe to pan, and scroll with Ctrl or ⌘ to zoom.";

/**
 * @param {string} id The data block that holds the log.
 * @returns {HTMLElement | null} Null if it has no events.
 */
export function runView(id) {
  /** @type {import("./lanes.js").LogEvent[]} */
  const events = block(id) ?? [];
  const omitted = blockValue(`${id}-omitted`);
  const noRoom =
    omitted > 0
      ? notice(`The page has no room for ${thousands(omitted)} of the guests' own events.`)
      : null;
  if (!events.length) return noRoom;
  const run = toRun(events);
  const files = toFiles(block(`${id}-files`) ?? [], run);
  const details = Object.assign(el("aside", "card padded"), { id: "details", ariaLive: "polite" });
  const timeline = new Timeline(run, describe);

  /**
   * @param {string} title
   * @param {import("./dom.js").Child[]} content
   */
  function showDetails(title, content) {
    const close = button("close", "×", () => {
      timeline.choose(null);
      timeline.scroller.focus({ preventScroll: true });
    });
    close.ariaLabel = "Close the details";
    details.replaceChildren(close, el("h3", "", excerpt(title, 300)), el("div", "", ...content));
    details.classList.add("open");
    details.scrollTop = 0;
  }

  /** @param {import("./lanes.js").Mark | null} mark */
  function describe(mark) {
    if (!mark) {
      details.replaceChildren(el("span", "faint", HINT));
      details.classList.remove("open");
      return;
    }
    const file = mark.type === "overlap" && files.find(({ writes }) => writes.includes(mark));
    if (file) timeline.periods = file.periods;
    showDetails(mark.title, [
      file && periodsView(file, run.start),
      ...markDetails(mark, run.start, jumpTo),
    ]);
  }

  /** @param {import("./lanes.js").Mark} mark */
  function jumpTo(mark) {
    timeline.element.scrollIntoView({ block: "nearest" });
    timeline.reveal(mark);
    timeline.scroller.focus({ preventScroll: true });
  }

  /** @param {import("./writes.js").WrittenFile} file */
  function describeFile(file) {
    jumpTo(file.writes[file.writes.length - 1]);
    showDetails(file.path, fileDetails(file, run.start));
    timeline.periods = file.periods;
    timeline.draw();
  }

  describe(null);
  const guests = guestsTable(run, jumpTo);
  const parts = {
    Transcripts: transcriptsView(run),
    Files: filesTable(files, describeFile),
    Network: networkTable(run, jumpTo),
    "HTTP requests": requestsTable(run, jumpTo),
    Guests: guests && el("div", "", !run.hasArguments && contentHint("arguments"), guests),
  };
  const sections = Object.entries(parts).map(
    ([title, part]) => part && el("section", "", el("h2", "", title), part),
  );
  const lost = sum(events, (event) => (event.kind === "lost" ? event.count : 0));
  return el(
    "div",
    "",
    lost > 0 && notice(`${thousands(lost)} events were lost, as the log's writer fell behind.`),
    noRoom,
    runHeadline(run, files),
    el("div", "split", timeline.element, details, el("div", "", ...sections)),
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown} amount
 */
function sum(items, amount) {
  return items.reduce((total, item) => total + (Number(amount(item)) || 0), 0);
}

/**
 * @param {import("./lanes.js").Run} run
 * @param {import("./writes.js").WrittenFile[]} files
 */
function runHeadline({ marks, start, end }, files) {
  const count = (/** @type {string} */ type) => sum(marks, (mark) => mark.type === type);
  const endedAs = (/** @type {string} */ status) =>
    sum(marks, ({ type, events }) => type === "life" && events[1]?.status === status);
  const tokens = sum(marks, ({ type, events: [{ data }] }) => {
    const counts = type === "model" ? [data?.prompt_tokens, data?.completion_tokens] : [];
    return sum(counts, (count) => typeof count === "number" && count);
  });
  /** @type {[string, number, boolean?][]} */
  const counts = [
    ["guests", count("life")],
    ["trapped", endedAs("trapped"), true],
    ["timed out", endedAs("timed-out"), true],
    ["infrastructure errors", endedAs("infrastructure"), true],
    ["messages", count("send")],
    ["model calls", count("model")],
    ["tokens", tokens],
    ["tool calls", count("tool")],
    ["files written", files.length],
    ["overlapping", sum(files, (file) => file.hasOverlap), true],
    ["refused", count("denied"), true],
  ];
  const figures = counts.map(([label, value, isBad]) => ({
    label,
    value,
    tone: isBad ? "bad" : "",
  }));
  return headline([
    { label: "duration", value: duration(end - start) },
    ...figures.filter(({ value }) => value > 0),
  ]);
}
