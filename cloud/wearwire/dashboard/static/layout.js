// Which strips a subject's view has, and what each one draws and says.

import { drawLanes, drawLine, LANE_PIXELS } from "./painting.js";
import { gapLimit, nearest, riskCeiling, valuesOf } from "./tracks.js";
import { measure, number } from "./words.js";

// Each kind of stretch has a lane. One in which the signal says nothing also shades every strip.
const STRETCHES = { risk: { tone: "alarm" }, limit: { tone: "alarm" } };
const OTHER_STRETCH = { tone: "warn", shades: true };
// With more signals than this, those with no value in view get no strip.
const FEW_SIGNALS = 12;

function valueRange(track) {
  const values = valuesOf(track);
  if (!values.length) return [null, null];
  const [least, most] = [Math.min(...values), Math.max(...values)].map((value) => Math.max(-1e30, Math.min(value, 1e30)));
  const room = Math.max((most - least) * 0.08, Math.abs(most) * (most > least ? 1e-6 : 0.01)) || 1;
  return [least - room, most + room];
}

// What each strip shows. `read` gives its text for a moment, or for the latest value in view.
export function layOut(view) {
  const time = view.time.map((at) => at + view.width / 2);
  const tracks = view.tracks.map((track) => ({ ...track, limit: gapLimit(time, track, view) }));
  const all = (kind) => tracks.filter((track) => track.kind === kind);
  const reach = (track) => Math.max(track.limit / 2, (view.end - view.start) / 300);
  const indexAt = (track, at) =>
    at == null ? track.low.findLastIndex((v, i) => v != null && view.time[i] <= view.end) : nearest(time, track, at, reach(track));
  const reader = (track, spell) => (at) => {
    const index = track ? indexAt(track, at) : -1;
    if (index < 0) return "–";
    return [...new Set([track.low[index], (track.high ?? track.low)[index]].map((value) => spell(value)))].join(" to ");
  };
  const strips = [];

  const [[score], [threshold]] = [all(view.positive == null ? "probability" : "risk"), all("threshold")];
  const ceiling = score && threshold ? riskCeiling(score, Math.max(0.01, ...valuesOf(threshold))) : 1;
  const twoDigits = (value) => number(value, 2);
  strips.push({
    title: view.positive == null ? "Probability" : "Risk",
    height: 130,
    range: [-0.03 * ceiling, 1.03 * ceiling],
    read: reader(score, twoDigits),
    note: (at) => (threshold ? `threshold ${reader(threshold, twoDigits)(at)}` : view.positive == null ? "of the class" : ""),
    draw(plot) {
      if (threshold) drawLine(plot, time, { ...threshold, high: null }, { stroke: "warn", dash: [6, 4] });
      if (score) drawLine(plot, time, score, { stroke: "accent", thickness: 1.8 });
    },
  });

  const addLanes = (title, lanes, read) =>
    strips.push({ title, height: Math.max(lanes.length, 1) * LANE_PIXELS + 8, read, draw: (plot) => drawLanes(plot, lanes) });
  const runEnd = view.runs.find(({ run }) => run === view.run).end;
  const stretches = [...Map.groupBy(view.stretches, ({ kind }) => kind)].map(([name, own]) => ({
    ...(STRETCHES[name] ?? OTHER_STRETCH),
    name,
    spans: own.map(({ start, end }) => [start, end ?? runEnd]),
  }));
  const covers = (at) => ([start, end]) => start <= at && at <= end;
  const during = (lanes, at) => lanes.filter(({ spans }) => spans.some(covers(at ?? view.end))).map(({ name }) => name).join(", ");
  addLanes("Alerts", stretches, (at) => during(stretches, at));

  const withheld = all("withheld").map((track) => ({
    name: "withheld by the device",
    tone: "withheld",
    shades: true,
    spans: view.time.flatMap((at, i) => (track.low[i] == null ? [] : [[at - (track.high ?? track.low)[i], at + view.width]])),
  }));
  if (withheld.length) addLanes("Signal", withheld, (at) => (during(withheld, at) ? "withheld" : ""));

  for (const [kind, title] of [["predicted", "Class"], ["label", "Label"]]) {
    const isSet = (track, index) => (track.high ?? track.low)[index] === 1;
    const lane = (track) => {
      const length = view.width || Math.min(track.limit / 2.5, view.period ?? Infinity);
      const tone = track.positive ? "alarm" : view.positive == null ? "accent" : "faint";
      return { name: track.name, tone, spans: view.time.flatMap((at, index) => (isSet(track, index) ? [[at, at + length]] : [])) };
    };
    const own = all(kind).sort((a, b) => a.name.localeCompare(b.name));
    const read = (at) => own.filter((track) => isSet(track, indexAt(track, at))).map(({ name }) => name).join(", ");
    if (own.length) addLanes(title, own.map(lane), read);
  }

  const [signals, absent] = [all("signal").filter((track) => track.low.some((value) => value != null)), []];
  for (const track of all("signal")) {
    if (!signals.includes(track) && all("signal").length > FEW_SIGNALS) absent.push(track.name);
    else {
      strips.push({
        title: track.name,
        height: track.rate >= 20 ? 160 : 84,
        range: valueRange(track),
        read: reader(track, measure),
        note: () => [track.unit, track.rate && `${measure(track.rate)} Hz`].filter(Boolean).join(", "),
        draw: (plot) => drawLine(plot, time, track, { stroke: "ink" }),
      });
    }
  }
  return { strips, absent, shaded: [...stretches, ...withheld].filter(({ shades }) => shades) };
}
