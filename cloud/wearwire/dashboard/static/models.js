import { ago, badge, card, chart, colour, element, faint, number, table } from "./parts.js";

const state = (model) => (model.serving ? badge("serving") : model.promoted ? "kept" : "turned down");
const spell = (settings) =>
  Object.entries(settings ?? {})
    .map(([name, value]) => `${name} ${typeof value === "number" ? Number(value.toPrecision(3)) : value}`)
    .join(", ");

export function models() {
  const list = table(
    {
      Version: (row) => number(row.version),
      State: state,
      Method: (row) => row.method,
      Reason: (row) => row.reason,
      Examples: (row) => number(row.rows),
      "Brier score": (row) => (row.loss == null ? "–" : `${number(row.loss, 4)} against ${number(row.rival_loss, 4)}`),
      Stream: (row) => row.stream,
      Made: (row, view) => ago(row.created_at, view.now),
    },
    { empty: "No batch model yet. One is trained once enough labels have arrived.", stacked: true, key: (row) => row.version },
  );
  const progress = chart(
    "The search's loss for each setting tried",
    [
      { label: "loss", stroke: colour("faint"), paths: () => null, points: { show: true, size: 6, fill: colour("faint") } },
      { label: "best so far", stroke: colour("accent"), width: 2, points: { show: false }, paths: uPlot.paths.stepped({ align: 1 }) },
    ],
    { height: 220, x: "setting", ticks: { size: 76, values: (_plot, losses) => losses.map((loss) => Number(loss.toPrecision(5))) } },
  );
  const choice = element("select", { "aria-label": "Model version", onchange: () => draw() });
  const best = faint("");
  const tuning = card("Tuning history", choice, progress.node, best);
  let searched = [];

  function draw() {
    const history = searched.find((model) => model.version === Number(choice.value))?.history ?? [];
    const losses = history.map((step) => step.loss ?? null);
    let least = null;
    const falling = losses.map((loss) => (least = loss == null ? least : Math.min(loss, least ?? loss)));
    progress.update([history.map((_, i) => i + 1), losses, falling]);
    const stopped = losses.filter((loss) => loss == null).length;
    best.textContent = `Best: ${spell(history[losses.indexOf(least)]?.settings)}. ${stopped} of ${losses.length} settings were stopped early or failed.`;
  }
  return {
    title: "Models",
    nodes: [card("", list.node, faint("To roll back: wearwire models --serve VERSION")), tuning],
    update(view) {
      list.update(view.models, view);
      searched = view.models.filter((model) => model.history.length);
      tuning.hidden = !searched.length;
      if (Number(choice.options[0]?.value) !== searched[0]?.version) {
        choice.replaceChildren(...searched.map(({ version }) => element("option", { value: version }, `Version ${version}`)));
        draw();
      }
    },
  };
}
