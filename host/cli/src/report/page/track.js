// Draws what is in view of one lane's marks, and the lines between lanes.

import { button, el, visible } from "./dom.js";
import { excerpt } from "./format.js";

export const LANE_HEIGHT = 30;
const MAX_ARROWS = 300;
const LONGEST_LABEL = 200;
const LABELLED = ["model", "tool", "custom"];
const SVG = "http://www.w3.org/2000/svg";

/**
 * A button that Tab passes over. Each redraw replaces it, so it could not keep the focus.
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
export function passingButton(className, text, action) {
  return Object.assign(button(className, text, action), { tabIndex: -1 });
}

/**
 * @param {HTMLElement} element
 * @param {{start: number, end: number}} times
 * @param {import("./axis.js").Axis} axis
 */
export function placeOnAxis(element, { start, end }, axis) {
  const left = Math.max(-10, axis.x(start));
  const width = Math.min(axis.width + 10, axis.x(end)) - left;
  Object.assign(element.style, { left: `${left}px`, width: `${width}px` });
  return element;
}

/**
 * @param {import("./lanes.js").Lane} lane
 * @param {import("./axis.js").Axis} axis
 * @param {import("./lanes.js").Mark | null} chosen
 * @param {(mark: import("./lanes.js").Mark) => void} choose
 */
export function drawTrack(lane, axis, chosen, choose) {
  const track = el("div", "track");
  // Of the marks that would cover each other, one is drawn until the reader zooms in.
  /** @type {Map<string, Set<number>>} */
  const taken = new Map();
  for (const mark of lane.marks) {
    const left = Math.max(-10, axis.x(mark.start));
    const width = Math.min(axis.width + 10, axis.x(mark.end)) - left;
    if (width < 0) continue;
    const place = (((left >> 2) << 12) + (width >> 2)) * 2 + Number(mark.isBad);
    let places = taken.get(mark.type);
    if (!places) taken.set(mark.type, (places = new Set()));
    if (places.has(place) && mark !== chosen) continue;
    places.add(place);

    const title = excerpt(mark.title, LONGEST_LABEL);
    const text = width > 40 && LABELLED.includes(mark.type) ? title : "";
    const element = passingButton(`mark ${mark.type}`, text, () => choose(mark));
    const states = { bad: mark.isBad, unended: mark.isUnended, chosen: mark === chosen };
    for (const [name, isOn] of Object.entries(states)) element.classList.toggle(name, !!isOn);
    element.title = visible(title);
    track.append(placeOnAxis(element, mark, axis));
  }
  return track;
}

/**
 * A line for each message whose sender and agent are both in view.
 * @param {import("./lanes.js").Lane[]} lanes
 * @param {import("./axis.js").Axis} axis
 * @param {number} top
 */
export function drawArrows(lanes, axis, top) {
  const svg = document.createElementNS(SVG, "svg");
  svg.style.cssText = `top: ${top}px; width: ${axis.width}px; height: ${lanes.length * LANE_HEIGHT}px`;
  let room = MAX_ARROWS;
  lanes.forEach((lane, row) => {
    for (const { to, start } of lane.marks) {
      if (!to || room === 0) continue;
      const [target, x] = [lanes.indexOf(to), axis.x(start)];
      if (target < 0 || x < 0 || x > axis.width) continue;
      room -= 1;
      const line = svg.appendChild(document.createElementNS(SVG, "line"));
      const [y1, y2] = [row, target].map((index) => (index + 0.5) * LANE_HEIGHT);
      for (const [name, value] of Object.entries({ x1: x, x2: x, y1, y2 })) {
        line.setAttribute(name, String(value));
      }
    }
  });
  return svg;
}
