// Shows the run, or the batch and whichever rollout the address names.

import { batchView, rolloutView } from "./batch.js";
import { block, el } from "./dom.js";
import { runView } from "./run.js";

const [title] = block("title") ?? [];
const rollouts = block("rollouts")?.map((rollout, row) => ({ ...rollout, row }));
// Built once, so that its order and filter are as they were after a look at a rollout.
const overview = rollouts ? batchView(rollouts) : runView("log");
let placeInOverview = 0;

function route() {
  const onlyOne = rollouts?.length === 1 && !location.hash ? rollouts[0] : undefined;
  const rollout = onlyOne ?? rollouts?.[Number.parseInt(location.hash.slice(1))];
  const view = rollout ? rolloutView(rollout) : overview;
  if (overview.isConnected) placeInOverview = scrollY;
  document.querySelector("main")?.replaceChildren(el("h1", "", title), view);
  scrollTo(0, rollout ? 0 : placeInOverview);
}

document.title = `${title} · cohab`;
history.scrollRestoration = "manual";
addEventListener("hashchange", route);
route();
