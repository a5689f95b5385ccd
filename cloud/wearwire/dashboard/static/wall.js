// The wall: a tile for each subject, with those who need attention first.

import { pager, search } from "./controls.js";
import { button, card, element, faint, keyed, toolbar } from "./parts.js";
import { explanation, hasLostSensor, isCurrent, stateBadges, tone, verdict } from "./states.js";
import { gapLimit, riskCeiling, segments, valuesOf } from "./tracks.js";
import { measure, number } from "./words.js";

function trace({ trace: track, threshold }) {
  if (!track) return null;
  const risk = track.kind === "risk";
  const values = valuesOf(track);
  const [least, most] = risk ? [0, riskCeiling(track, threshold)] : [Math.min(...values), Math.max(...values)];
  const y = (value) => (38 - 36 * ((value - least) / (most - least) || 0)).toFixed(1);
  const point = (at) =>
    [track.low[at], track.high?.[at]]
      .filter((v) => v != null)
      .map((v) => `${(200 * track.time[at]).toFixed(1)},${y(v)}`);
  const line = segments(track.time, track, gapLimit(track.time, track, {})).map(
    (own) => `M${own.flatMap(point).join("L")}h0`,
  );
  return element(
    "div",
    { class: "trace" },
    element(
      "svg",
      { viewBox: "0 0 200 40", preserveAspectRatio: "none", "aria-hidden": "true" },
      risk && threshold != null && element("path", { class: "threshold", d: `M0,${y(threshold)}H200` }),
      element("path", { d: line.join("") }),
    ),
    !risk && element("span", { class: "faint" }, track.name),
  );
}

const reading = ({ name, value, unit, overdue }) =>
  element(
    "div",
    { class: overdue && "absent" },
    element("dt", { title: name }, name),
    element("dd", {}, measure(value), element("small", {}, ` ${overdue ? "stale" : (unit ?? "")}`)),
  );

function tile(subject, view) {
  const [why, streams] = [explanation(subject, view.now), new Set(view.subjects.map(({ stream }) => stream))];
  const look = subject.alerting ? "alarm" : hasLostSensor(subject) ? "warn" : tone(subject.state);
  return element(
    "a",
    { class: `tile ${look}${isCurrent(subject) ? "" : " absent"}`, href: `#/subjects/${subject.id}` },
    element("div", { class: "line" }, element("h2", { title: subject.name }, subject.name), stateBadges(subject)),
    element(
      "div",
      { class: "line" },
      verdict(subject),
      streams.size > 1 && element("span", { class: "faint" }, subject.stream),
    ),
    trace(subject),
    element("dl", {}, ...subject.values.map(reading)),
    why !== "" && element("p", { class: "why" }, why),
  );
}

export function wall(page) {
  const [tiles, chips, pages] = [
    element("div", { class: "wall" }),
    element("div", { class: "toolbar chips" }),
    pager(page),
  ];
  const nothing = faint();
  const empty = card("", nothing);
  const chosen = () => page.params.get("state") ?? "";
  const showTiles = keyed(tiles, ({ id }) => id, tile);
  const showChips = keyed(
    chips,
    ([state]) => state,
    ([state, many]) =>
      button(`${number(many)} ${state || "in all"}`, () => page.ask({ state, page: null }), {
        class: `chip ${state ? tone(state) : "quiet"}`,
        "aria-pressed": String(state === chosen()),
      }),
  );
  return {
    title: "Subjects",
    nodes: [toolbar(search(page, "Find a subject"), chips), tiles, empty, pages.node],
    update(view) {
      const all = Object.values(view.states).reduce((sum, many) => sum + many, 0);
      const onlyCases = !all && view.has_cases && !page.params.size;
      if (onlyCases && page.home) return location.replace("#/cases");
      showChips(Object.entries({ "": all, ...view.states, [chosen()]: chosen() ? (view.states[chosen()] ?? 0) : all }));
      showTiles(view.subjects, view);
      pages.update(view);
      empty.hidden = view.subjects.length > 0;
      if (onlyCases) nothing.textContent = "These readings are independent rows, so they are listed under Cases.";
      else
        nothing.textContent = page.params.size
          ? "No subject matches."
          : "No subject yet. Start some devices: wearwire replay ward";
    },
  };
}
