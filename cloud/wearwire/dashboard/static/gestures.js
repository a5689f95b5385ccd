// Turns the mouse, fingers and keys into moves along an axis. Places are fractions of its width.

const KEYS = {
  ArrowLeft: ({ pan, nudge }, fine) => (fine ? nudge(-0.01) : pan(-0.25)),
  ArrowRight: ({ pan, nudge }, fine) => (fine ? nudge(0.01) : pan(0.25)),
  "+": ({ zoom }) => zoom(0.5),
  "=": ({ zoom }) => zoom(0.5),
  "-": ({ zoom }) => zoom(2),
  0: ({ all }) => all(),
  Home: ({ pan }) => pan(-Infinity),
  End: ({ latest }) => latest(),
};
// A click or a tap may wander this many pixels, and is still no drag.
const SLACK = 4;

export function listen(node, fraction, moves) {
  const held = new Map();
  const overStrips = (event) => fraction(event.clientX) >= 0 && !event.target.closest(".legend");
  let dragging = false;

  node.onkeydown = (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](moves, event.shiftKey);
  };
  function onwheel(event) {
    if (!overStrips(event)) return;
    event.preventDefault();
    const [sideways, down] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? 30 * delta : delta));
    if (Math.abs(sideways) > Math.abs(down)) moves.pan(sideways / 800);
    else moves.zoom(2 ** (down / 300), fraction(event.clientX));
  }
  node.addEventListener("wheel", onwheel, { passive: false });
  node.ondblclick = (event) => overStrips(event) && moves.zoom(0.25, fraction(event.clientX));
  node.onpointerdown = (event) => {
    if (event.button || !overStrips(event)) return;
    held.set(event.pointerId, event.clientX);
    node.setPointerCapture(event.pointerId);
    moves.point(fraction(event.clientX));
  };
  node.onpointermove = ({ pointerId, clientX }) => {
    if (!held.has(pointerId)) return moves.point(fraction(clientX));
    if (!(dragging ||= Math.abs(clientX - held.get(pointerId)) > SLACK)) return;
    const [before, after] = [held.get(pointerId), clientX].map(fraction);
    const other = [...held].find(([id]) => id !== pointerId);
    held.set(pointerId, clientX);
    if (!other) return moves.pan(before - after);
    const fixed = fraction(other[1]);
    if ((before - fixed) * (after - fixed) > 0.0004) moves.zoom((before - fixed) / (after - fixed), fixed);
  };
  node.onpointerup = node.onpointercancel = ({ pointerId }) => {
    held.delete(pointerId);
    dragging &&= held.size > 0;
  };
  node.onpointerleave = ({ pointerType }) => pointerType === "mouse" && moves.point(null);
}
