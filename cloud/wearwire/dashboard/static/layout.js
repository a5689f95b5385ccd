// Which strips a subject's view has, and what each one draws and says.

import { drawLanes, drawLine, LANE_PIXELS } from "./painting.js";
import { gapLimit, nearest, riskCeiling, valuesOf } from "./tracks.js";
import { measure, risk } from "./words.js";

// Each kind of stretch has a lane. One in which the signal says nothing also shades every strip.
const STRETCHES = { risk: { tone: "alarm" }, limit: { tone: "alarm" } };
const OTHER_STRETCH = { tone: "warn", shades: true };
// With more signals than this, those with no value in view get no strip.
const FEW_SIGNALS = 12;

function valueRange(track) {
  const values = valuesOf(track);
  if (!values.length) return [null, null];
  const [least, most] = [Math.min(...values), Math.max(...values)].map((value) =>
    Math.max(-1e30, Math.min(value, 1e30)),
  );
  const room = Math.max((most - least) * 0.08, Math.abs(most) * (most > least ? 1e-6 : 0.01)) || 1;
  return [least - room, most + room];
}

// The index of a track's value at a moment or, with none, of its last in view. It may be -1.
function indexAt(view, track, at) {
  if (at == null) return track.low.findLastIndex((value, i) => value != null && view.time[i] <= view.end);
  return nearest(view.middles, track, at, Math.max(track.limit / 2, (view.end - view.start) / 300));
}

function valueAt(view, track, at, spell) {
  const index = track ? indexAt(view, track, at) : -1;
  if (index < 0) return "–";
  const ends = [track.low[index], (track.high ?? track.low)[index]];
  return [...new Set(ends.map((value) => spell(value)))].join(" to ");
}

// With no cursor a strip gives its last value in view, which may be long before the view's end.
function staleNote(view, track, at) {
  const index = track && at == null ? indexAt(view, track, at) : -1;
  return index >= 0 && view.end - view.middles[index] > track.limit && "stale";
}

function scoreStrip(view, score, threshold) {
  const ceiling = score && threshold ? riskCeiling(score, Math.max(0.01, ...valuesOf(threshold))) : 1;
  const read = (track, at) => valueAt(view, track, at, (value) => risk(value, view.threshold));
  return {
    title: view.positive == null ? "Probability" : "Risk",
    height: 130,
    range: [-0.03 * ceiling, 1.03 * ceiling],
    read: (at) => read(score, at),
    note: (at) =>
      [staleNote(view, score, at), threshold && `threshold ${read(threshold, at)}`].filter(Boolean).join(", "),
    draw(plot) {
      if (threshold) drawLine(plot, view.middles, { ...threshold, high: null }, { stroke: "warn", dash: [6, 4] });
      if (score) drawLine(plot, view.middles, score, { stroke: "accent", thickness: 1.8 });
    },
  };
}

const signalStrip = (view, track) => ({
  title: track.name,
  height: track.rate >= 20 ? 160 : 84,
  range: valueRange(track),
  read: (at) => valueAt(view, track, at, measure),
  note: (at) =>
    [staleNote(view, track, at), track.unit, track.rate && `${measure(track.rate)} Hz`].filter(Boolean).join(", "),
  draw: (plot) => drawLine(plot, view.middles, track, { stroke: "ink" }),
});

// Each lane says with `holds` whether a moment is its own.
const laneStrip = (title, lanes) => ({
  title,
  height: Math.max(lanes.length, 1) * LANE_PIXELS + 8,
  read: (at) => lanes.flatMap(({ name, holds }) => (holds(at) ? [name] : [])).join(", "),
  draw: (plot) => drawLanes(plot, lanes),
});

function stretchLane(view, name, look, spans) {
  const holds = (at) => spans.some(([start, end]) => start <= (at ?? view.end) && (at ?? view.end) <= end);
  return { ...look, name, spans, holds };
}

function alertLanes(view) {
  const runEnd = view.runs.find(({ run }) => run === view.run).end;
  return [...Map.groupBy(view.stretches, ({ kind }) => kind)].map(([kind, own]) => {
    const spans = own.map(({ start, end }) => [start, end ?? runEnd]);
    return stretchLane(view, kind, STRETCHES[kind] ?? OTHER_STRETCH, spans);
  });
}

// The track's values say how far back from each time the device withheld its readings.
function withheldLane(view, { low, high }) {
  const spans = view.time.flatMap((at, i) => (low[i] == null ? [] : [[at - (high ?? low)[i], at + view.width]]));
  return stretchLane(view, "withheld by the device", { tone: "withheld", shades: true }, spans);
}

function classLane(view, track) {
  const isSet = (index) => (track.high ?? track.low)[index] === 1;
  const length = view.width || Math.min(track.limit / 2.5, view.period ?? Infinity);
  return {
    name: track.name,
    tone: track.positive ? "alarm" : view.positive == null ? "accent" : "faint",
    spans: view.time.flatMap((at, index) => (isSet(index) ? [[at, at + length]] : [])),
    holds: (at) => !staleNote(view, track, at) && isSet(indexAt(view, track, at)),
  };
}

// A strip's `read` gives its text for a moment or, with none, for the end of the view.
export function layOut(given) {
  const view = { ...given, middles: given.time.map((at) => at + given.width / 2) };
  const tracks = view.tracks.map((track) => ({ ...track, limit: gapLimit(view.middles, track, view) }));
  const all = (kind) => tracks.filter((track) => track.kind === kind);
  const classes = (kind) =>
    all(kind)
      .sort((a, b) => a.name.localeCompare(b.name))
      .map((track) => classLane(view, track));
  const [alerts, withheld] = [alertLanes(view), all("withheld").map((track) => withheldLane(view, track))];
  const lanes = Object.entries({ Predicted: classes("predicted"), Label: classes("label"), Signal: withheld });
  const absent = all("signal").length > FEW_SIGNALS ? all("signal").filter((track) => !valuesOf(track).length) : [];
  const strips = [
    scoreStrip(view, all(view.positive == null ? "probability" : "risk")[0], all("threshold")[0]),
    laneStrip("Alerts", alerts),
    ...lanes.flatMap(([title, own]) => (own.length ? [laneStrip(title, own)] : [])),
    ...all("signal").flatMap((track) => (absent.includes(track) ? [] : [signalStrip(view, track)])),
  ];
  return {
    strips,
    absent: absent.map(({ name }) => name),
    shaded: [...alerts, ...withheld].filter(({ shades }) => shades),
  };
}
