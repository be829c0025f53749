// Turns drags, swipes and the wheel into pans and zooms.

/** A click that trembles by less must not redraw the mark from under the pointer. */
const DRAG_PIXELS = 4;
const WHEEL_LINE_PIXELS = 16;

/**
 * @param {HTMLElement} surface It must outlive the redraws.
 * @param {(pixels: number) => void} pan
 * @param {(factor: number, clientX: number) => void} zoom
 */
export function listenForGestures(surface, pan, zoom) {
  /** @type {{id: number, x: number, isDragging: boolean} | null} */
  let press = null;
  surface.addEventListener("pointerdown", ({ button, isPrimary, pointerId, clientX }) => {
    if (button === 0 && isPrimary) press = { id: pointerId, x: clientX, isDragging: false };
  });
  surface.addEventListener("pointermove", ({ buttons, pointerId, clientX }) => {
    if (press?.id !== pointerId) return;
    if (buttons !== 1) {
      press = null;
    } else if (press.isDragging || Math.abs(clientX - press.x) >= DRAG_PIXELS) {
      // Capturing follows the pointer out of the timeline, and keeps its release from being a click.
      if (!press.isDragging) surface.setPointerCapture(pointerId);
      pan(press.x - clientX);
      press = { id: pointerId, x: clientX, isDragging: true };
    }
  });
  for (const type of ["pointerup", "pointercancel"])
    surface.addEventListener(type, () => (press = null));

  const onWheel = (/** @type {WheelEvent} */ event) => {
    const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
    const [x, y] = [event.deltaX * scale, event.deltaY * scale];
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(y / 200), event.clientX);
    else if (Math.abs(x) > Math.abs(y)) pan(x);
    else if (event.shiftKey) pan(y);
    else return;
    event.preventDefault();
  };
  surface.addEventListener("wheel", onWheel, { passive: false });
}
