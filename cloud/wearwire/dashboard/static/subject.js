// One subject: their state, their history as strips that zoom and pan, and their alerts.

import { alertTable } from "./alerts.js";
import { listen } from "./gestures.js";
import { button, card, element, faint, fill, keyed, toolbar } from "./parts.js";
import { explanation, stateBadges, verdict } from "./states.js";
import { axisOf, stripChart } from "./strips.js";
import { count, duration, moment, number } from "./words.js";

const SECONDS = [10, 60, 600, 3600, 21600, 86400, 604800];
const READINGS = [100, 1000, 10000, 100000];
const NARROWEST_SECONDS = 0.05;
const FEWEST_READINGS = 4;
// The view is fetched once a gesture has paused this long.
const SETTLE_MS = 80;
const HELP =
  "Drag to pan, and scroll or pinch to zoom. Keys: ← → pan, + − zoom, Shift+← → move the cursor, 0 all, Home, End.";

export function subject(page) {
  let view, start, end, marked, pointed;
  const strips = stripChart(() => marked);
  const run = () => view.runs.find((each) => each.run === view.run);
  const following = () => !page.params.has("start");

  // At the end of the history the view follows new readings, and elsewhere it stays put.
  function show(from, span) {
    const { start: first, end: last } = run();
    const narrowest =
      view.axis_kind === "readings"
        ? FEWEST_READINGS
        : Math.max(NARROWEST_SECONDS, FEWEST_READINGS * (view.period ?? 0));
    span = Math.min(Math.max(span, narrowest), last - first || 1);
    start = Math.min(Math.max(from, first), last - span);
    end = start + span;
    const place =
      end >= last - span / 1000 ? { span, start: null, end: null } : { span: null, start, end, run: view.run };
    page.ask(
      { ...place, alert: null, ...(place.span && view.run === view.runs.at(-1).run && { run: null }) },
      SETTLE_MS,
    );
    strips.move(start, end);
    describe();
  }
  const moves = {
    pan: (by) => show(start + by * (end - start), end - start),
    zoom: (factor, at = pointed ?? (following() ? 1 : 0.5)) =>
      show(start + at * (end - start) * (1 - factor), (end - start) * factor),
    all: () => show(-Infinity, Infinity),
    latest: () => show(Infinity, end - start),
    point(at) {
      pointed = at >= 0 && at <= 1 ? at : null;
      strips.point(pointed == null ? null : start + pointed * (end - start));
    },
    nudge: (by) => moves.point(Math.max(0, Math.min((pointed ?? 0.5) + by, 1))),
  };
  const length = (span) => (view.axis_kind === "readings" ? count(Math.round(span), "reading") : duration(span));

  const presets = element("span", { class: "presets" });
  const showPresets = keyed(presets, String, (span) => button(length(span), () => moves.zoom(span / (end - start))));
  const latest = button("Latest", moves.latest);
  const runs = element("select", {
    "aria-label": "Run",
    onchange: () => page.ask({ run: runs.value, start: null, end: null, alert: null }),
  });
  const slider = element("input", {
    type: "range",
    step: "any",
    "aria-label": "Place in the history",
    oninput: () => show(Number(slider.value), end - start),
  });
  const [status, extent, notes, allAlerts] = [element("div", { class: "status" }), faint(), faint(), element("p")];
  const alerts = alertTable(page, { ofOne: true });
  const controls = toolbar(
    button("−", () => moves.zoom(2), { "aria-label": "Zoom out" }),
    button("+", () => moves.zoom(0.5), { "aria-label": "Zoom in" }),
    presets,
    button("All", moves.all),
    latest,
    runs,
    extent,
  );
  const history = card("", controls, slider, strips.node, notes, faint(HELP));
  Object.assign(strips.node, { tabIndex: 0, role: "group", ariaLabel: `Signals over time. ${HELP}` });
  listen(strips.node, strips.fraction, moves);

  function describe() {
    const { start: first, end: last } = run();
    Object.assign(slider, {
      min: first,
      max: Math.max(first, last - (end - start)),
      value: start,
      disabled: end - start >= last - first,
    });
    latest.ariaPressed = String(following());
    extent.textContent =
      view.axis_kind === "readings"
        ? `${number(Math.floor(end) - Math.ceil(start) + 1)} of ${length(last - first + 1)}`
        : `${length(end - start)} of ${length(last - first)}`;
  }

  function showHistory() {
    ({ start, end } = view);
    if (page.params.has("alert")) {
      marked = view.moment;
      page.ask({ alert: null, start, end, run: view.run }, 1000);
    }
    const absent = strips.update(view);
    moves.point(pointed);
    const finest = view.axis_kind === "readings" ? 0 : 2 * FEWEST_READINGS * (view.period ?? 0);
    showPresets(
      (view.axis_kind === "readings" ? READINGS : SECONDS).filter(
        (span) => span > finest && span < run().end - run().start,
      ),
    );
    const option = (each, at) =>
      element("option", { value: each.run }, `Run ${at + 1}, from ${moment(axisOf(view), each.start, 1)}`);
    fill(runs, ...view.runs.map(option));
    Object.assign(runs, { value: view.run, hidden: view.runs.length < 2 });
    fill(
      notes,
      view.summarising && "Only the latest readings can be shown until the earlier ones have been summarised. ",
      view.width > 0 && `Each stroke spans the lowest and highest value of ${length(view.width)}. `,
      view.more_stretches && "There are too many alerts to draw the earlier ones: zoom in. ",
      absent.length > 0 && `No value in view: ${absent.join(", ")}. `,
      view.other_signals > 0 && `${view.other_signals} more columns are in the CSV download.`,
    );
    describe();
  }

  return {
    title: "Subject",
    nodes: [status, history, card("Alerts", alerts.node, allAlerts)],
    update(fresh) {
      view = fresh;
      page.retitle(view.name);
      const facts = [explanation(view, view.now), `${count(view.readings, "reading")} on the stream ${view.stream}.`];
      fill(status, stateBadges(view), verdict(view), faint(facts.filter(Boolean).join(" ")));
      if (!(history.hidden = !view.runs.length)) showHistory();
      alerts.update(view.alerts, view);
      fill(
        allAlerts,
        view.alerts.length > 0 && element("a", { href: `#/alerts?subject=${view.id}` }, "All alerts of this subject"),
      );
    },
  };
}
