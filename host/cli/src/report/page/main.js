// Shows whatever the address names: a run, a batch, a comparison or a rollout.

import { readAddress } from "./address.js";
import { comparisonView } from "./comparison.js";
import { blockValue } from "./data.js";
import { el, link, notice, visible } from "./dom.js";
import { excerpt } from "./format.js";
import { overviewView } from "./overview.js";
import { rolloutView } from "./rollout.js";
import { readBatch, tableAddress } from "./rollouts.js";
import { runView } from "./run.js";

/**
 * @typedef {object} List A view with a table of links. It is kept, to be as the reader left it.
 * @property {HTMLElement} element
 * @property {{element: HTMLElement, followAddress: () => boolean}} table
 * @property {number} [scrollTop]
 */

const TABLE_PART = /^(\w+-)?(filter|sort)$/;
const BATCH_PARTS = ["all", "compare", "batch", "task", "repeat"];
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const pageTitle = blockValue("title");
const laterBatch = readBatch(null);
const earlierBatch = laterBatch && blockValue("earlier-title") ? readBatch("earlier") : null;
const allBatches = [earlierBatch, laterBatch].filter((batch) => batch !== null);
/** @type {Map<string, List>} */
const lists = new Map();
/** The list that the reader saw last, and its address then. @type {{list: List, href: string} | null} */
let lastList = null;

/**
 * @param {string | null} subject What the tab is called, before the page's title.
 * @param {string | null} tab The address of the current tab, in a comparison.
 * @param {...import("./dom.js").Child} content
 */
function showView(subject, tab, ...content) {
  const heading = earlierBatch ? `${earlierBatch.title} → ${pageTitle}` : pageTitle;
  const tabs = [
    ["#compare", "Comparison"],
    ...allBatches.map((batch) => [tableAddress(batch), batch.title]),
  ];
  const links = tabs.map(([href, text]) =>
    Object.assign(link("", href, text), { ariaCurrent: href === tab ? "page" : null }),
  );
  document.title = visible([subject, heading, "cohab"].filter(Boolean).join(" · "));
  // Taking the focus tells a screen reader of the new view, and Tab then starts from its top.
  const title = Object.assign(el("h1", "", heading), { tabIndex: -1 });
  main.replaceChildren(
    el("div", "", title, earlierBatch && el("nav", "tabs", ...links), ...content),
  );
  title.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/**
 * @param {string} tab
 * @param {string | null} subject
 * @param {() => List} make
 */
function showList(tab, subject, make) {
  const list = lists.get(tab) ?? make();
  lists.set(tab, list);
  const hasChanged = list.table.followAddress();
  if (!list.element.isConnected) {
    showView(subject, tab, list.element);
    scrollTo(0, list.scrollTop ?? 0);
  } else if (hasChanged && list.table.element.getBoundingClientRect().top > innerHeight / 2) {
    list.table.element.scrollIntoView({ block: "start" });
  }
  lastList = { list, href: location.hash };
}

/** @param {string} problem */
function showUnknown(problem) {
  showView("Not found", null, notice(problem), link("", "#", "Go to the start of the report"));
}

/**
 * @param {import("./rollouts.js").Batch} batch
 * @param {string} id
 * @param {string | null} repeat
 */
function showRollout(batch, id, repeat) {
  const rollouts = batch.rollouts.filter((rollout) => rollout.id === id);
  const rollout = rollouts.find((rollout) => repeat === null || String(rollout.repeat) === repeat);
  if (!rollout) {
    const missing = `${rollouts.length ? `repeat ${repeat}` : "rollout"} of a task with the id "${id}"`;
    return showUnknown(`The batch ${batch.title} has no ${missing}.`);
  }
  const href = lastList?.href || (earlierBatch ? "#compare" : tableAddress(batch));
  const isComparison = earlierBatch && !new URLSearchParams(href.slice(1)).has("all");
  const back = link("", href, isComparison ? "← All tasks" : "← All rollouts");
  const name = [excerpt(id, 60), rollouts.length > 1 && `repeat ${rollout.repeat}`, batch.side];
  showView(name.filter(Boolean).join(", "), null, back, rolloutView(batch, rollout, allBatches));
}

function route() {
  const address = readAddress();
  const isKnown = (/** @type {string} */ part) =>
    TABLE_PART.test(part) || (laterBatch && BATCH_PARTS.includes(part));
  const batch = allBatches.find(({ side }) => side === address.get("batch"));
  if (
    ![...address.keys()].every(isKnown) ||
    (laterBatch && !batch) ||
    (address.has("compare") && !earlierBatch)
  ) {
    return showUnknown(`Nothing in this report has the address ${location.hash}.`);
  }
  if (!batch) {
    const damage = blockValue("damage");
    return showView(null, null, damage && notice(`The event log ${damage}.`), runView("log"));
  }
  const id = address.get("task");
  if (id !== null) return showRollout(batch, id, address.get("repeat"));
  if (!address.has("all") && !batch.side) {
    if (earlierBatch) return showList("#compare", null, () => comparisonView(earlierBatch, batch));
    if (batch.rollouts.length === 1) return showRollout(batch, batch.rollouts[0].id, null);
  }
  showList(tableAddress(batch), earlierBatch && batch.title, () => overviewView(batch));
}

history.scrollRestoration = "manual";
addEventListener("hashchange", ({ oldURL }) => {
  if (lastList?.list.element.isConnected) {
    lastList.list.scrollTop = scrollY;
    lastList.href = new URL(oldURL).hash;
  }
  route();
});
route();
