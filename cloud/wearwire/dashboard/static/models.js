// Batch models: what is being trained, each version, and the search that tuned it.

import { AXIS, chart, paint } from "./chart.js";
import { pager } from "./controls.js";
import { badge, card, element, faint, fill, table } from "./parts.js";
import { ago, clock, number } from "./words.js";

const TRAININGS = {
  training: (job, now) =>
    `Training ${job.method} since ${clock(job.since)} (${ago(job.since, now)}). Reason: ${job.reason}.`,
  waiting: (job) => `No batch model is being trained yet: ${job.reason}.`,
  refused: (job, now) => `Training ${job.method} was refused ${ago(job.since, now)}: ${job.reason}.`,
  interrupted: (job) =>
    `Training ${job.method} began at ${clock(job.since)} (${job.reason}), and stopped with no result.`,
};
const training = (now) => (job) =>
  element(
    "p",
    {},
    badge(job.state, job.state === "training" ? "" : "warn"),
    ` Stream ${job.stream}. ${TRAININGS[job.state](job, now)}`,
  );

const HELP =
  "A new version is served only if its Brier score, the mean squared error of its risks, is the lower. To roll back: wearwire models --serve VERSION";
const state = (model) => (model.serving ? badge("serving") : model.promoted ? "kept" : "turned down");
const spell = (settings) =>
  Object.entries(settings ?? {})
    .map(([name, value]) => `${name} = ${typeof value === "number" ? Number(value.toPrecision(3)) : value}`)
    .join(", ");

export function models(page) {
  const list = table(
    {
      Version: (row) => number(row.version),
      State: state,
      Method: (row) => row.method,
      Reason: (row) => (row.reason === "given" ? "given as a file" : row.reason),
      Examples: (row) => number(row.rows),
      "Brier score": (row) => (row.loss == null ? "–" : `${number(row.loss, 4)} against ${number(row.rival_loss, 4)}`),
      Stream: (row) => row.stream,
      Made: (row, view) => ago(row.created_at, view.now),
    },
    { empty: "No batch model yet.", key: (row) => row.version },
  );
  const progress = chart("The search's loss for each setting tried", {
    height: 220,
    cursor: { show: false },
    scales: { x: { time: false } },
    series: [
      {},
      {
        stroke: paint("faint"),
        paths: () => null,
        points: { show: true, size: 6, fill: paint("faint") },
      },
      {
        stroke: paint("accent"),
        width: 2,
        points: { show: false },
        paths: uPlot.paths.stepped({ align: 1 }),
      },
    ],
    axes: [
      { ...AXIS, size: 34, incrs: [1, 2, 5, 10, 20, 50, 100, 1000] },
      { ...AXIS, size: 70, values: (_plot, losses) => losses.map((loss) => Number(loss.toPrecision(5))) },
    ],
  });
  const [jobs, pages] = [element("div"), pager(page)];
  const now = card("Training", jobs);
  const choice = element("select", { "aria-label": "Model version", onchange: () => draw() });
  const best = faint("");
  const tuning = card("Tuning history", choice, progress.node, best);
  let searched = [];

  function draw() {
    const history = searched.find((model) => model.version === Number(choice.value))?.history ?? [];
    const losses = history.map((step) => step.loss ?? null);
    let least = null;
    const falling = losses.map((loss) => (least = loss == null ? least : Math.min(loss, least ?? loss)));
    progress.plot.setData([history.map((_, i) => i + 1), losses, falling]);
    const stopped = losses.filter((loss) => loss == null).length;
    fill(
      best,
      "A dot is the loss of each setting that was tried, and the line is the lowest so far. ",
      stopped > 0 && `${stopped} of ${losses.length} were stopped early or failed. `,
      `The best: ${spell(history[losses.indexOf(least)]?.settings)}`,
    );
  }
  return {
    title: "Models",
    nodes: [now, card("Versions", list.node, faint(HELP)), pages.node, tuning],
    update(view) {
      list.update(view.models, view);
      pages.update(view);
      fill(jobs, ...view.trainings.map(training(view.now)));
      now.hidden = !view.trainings.length;
      searched = view.models.filter((model) => model.history.length);
      tuning.hidden = !searched.length;
      if (String([...choice.options].map(({ value }) => value)) !== String(searched.map(({ version }) => version))) {
        choice.replaceChildren(
          ...searched.map(({ version }) => element("option", { value: version }, `Version ${version}`)),
        );
        draw();
      }
    },
  };
}
