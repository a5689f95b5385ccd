// Building blocks of a page. Users' text only ever becomes text nodes, never markup.

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

export const card = (title, ...children) =>
  element("section", { class: "card" }, ...(title ? [element("h2", {}, title)] : []), ...children);
export const badge = (text, kind = "") => element("span", { class: `badge ${kind}` }, text);
export const faint = (text) => element("p", { class: "faint" }, text);

export const number = (value, digits = 0) =>
  value == null
    ? "–"
    : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${number(count / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function ago(at, now) {
  const seconds = Math.max(0, now - at);
  if (seconds < 90) return `${number(seconds)} s ago`;
  return seconds < 5400 ? `${number(seconds / 60)} min ago` : new Date(at * 1000).toLocaleString();
}

export const bar = (value, digits, alarming = false) =>
  element(
    "span",
    { class: alarming ? "bar alarm" : "bar" },
    element("progress", { value: value ?? 0, "aria-hidden": "true" }),
    number(value, digits),
  );

// A table that changes only the cells that differ, so that focus and clicks survive an update.
export function table(columns, { empty, stacked = false, key = (row) => row.id }) {
  const titles = Object.keys(columns);
  const head = element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title)));
  const body = element("tbody");
  const grid = element("table", { class: stacked ? "stacked" : "" }, element("thead", {}, head), body);
  const nothing = faint(empty);
  let shown = new Map();

  function update(rows, view) {
    const focused = body.contains(document.activeElement) ? document.activeElement : null;
    const next = new Map(rows.map((row) => [key(row), shown.get(key(row)) ?? element("tr")]));
    for (const [id, line] of shown) if (!next.has(id)) line.remove();
    rows.forEach((row, position) => {
      const line = next.get(key(row));
      titles.forEach((title, column) => {
        const cell = element("td", { "data-title": title }, columns[title](row, view));
        if (!line.cells[column]) line.append(cell);
        else if (!line.cells[column].isEqualNode(cell)) line.cells[column].replaceWith(cell);
      });
      if (body.rows[position] !== line) body.insertBefore(line, body.rows[position] ?? null);
    });
    shown = next;
    [grid.hidden, nothing.hidden] = [!rows.length, rows.length > 0];
    if (focused && document.activeElement !== focused) {
      const heir = focused.isConnected ? focused : body.querySelector("button");
      heir?.focus({ preventScroll: true });
    }
  }
  return { node: element("div", {}, grid, nothing), update };
}

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const charts = [];

// `series` are uPlot's. The chart follows the width of its box.
export function chart(description, series, { height = 170, x = "", time = false, y = {}, ticks } = {}) {
  const node = element("div", { role: "img", "aria-label": description });
  const axis = { stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const options = {
    width: 300,
    height,
    series: [{ label: x }, ...series],
    scales: { x: { time }, y },
    axes: [{ ...axis, size: 34, space: 70, ...(x === "setting" && { incrs: [1, 2, 5, 10, 20, 50, 100, 1000] }) }, { ...axis, size: 56, ...ticks }],
    legend: { show: series.length > 1 },
    cursor: { drag: { x: false }, sync: { key: x } },
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], node);
  const watcher = new ResizeObserver(() => plot.setSize({ width: node.clientWidth, height }));
  watcher.observe(node);
  charts.push({ plot, watcher });
  return { node, update: (data) => plot.setData(data) };
}

export function dropCharts() {
  for (const { plot, watcher } of charts.splice(0)) {
    watcher.disconnect();
    plot.destroy();
  }
}
