// Building blocks of a page. Users' text only ever becomes text nodes, never markup.

import { number } from "./words.js";

const SVG = new Set(["svg", "path"]);

// An attribute or a child that is null or false is left out.
export function element(tag, attributes = {}, ...children) {
  const made = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value != null && value !== false) made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export const card = (title, ...children) =>
  element("section", { class: "card" }, title ? element("h2", {}, title) : null, ...children);
export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);
export const faint = (...text) => element("p", { class: "faint" }, ...text);
export const button = (text, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, text);
export const toolbar = (...children) => element("div", { class: "toolbar" }, ...children);

export const bar = (value, digits, alarming = false) =>
  element(
    "span",
    { class: alarming ? "bar alarm" : "bar" },
    element("progress", { value: value ?? 0, "aria-hidden": "true" }),
    number(value, digits),
  );

// Makes `old` look like `fresh` and keeps what is alike, so that focus and clicks survive an update.
// A node that is kept keeps its handlers, so they should depend only on what never changes.
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = fresh.data);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  fill(old, ...fresh.childNodes);
}

// Patches a node's children.
export function fill(node, ...children) {
  const fresh = [...element("div", {}, ...children).childNodes];
  while (node.childNodes.length > fresh.length) node.lastChild.remove();
  fresh.forEach((child, at) => (node.childNodes[at] ? patch(node.childNodes[at], child) : node.append(child)));
}

// Returns a function that shows items in `node`. Each keeps its own child, wherever it moves.
export function keyed(node, key, draw) {
  let shown = new Map();
  return (items, view) => {
    const focused = node.contains(document.activeElement) ? document.activeElement : null;
    const next = new Map();
    for (const item of items) {
      const [old, fresh] = [shown.get(key(item)), draw(item, view)];
      if (old) patch(old, fresh);
      next.set(key(item), old ?? fresh);
    }
    for (const [id, child] of shown) if (!next.has(id)) child.remove();
    [...next.values()].forEach(
      (child, at) => node.children[at] === child || node.insertBefore(child, node.children[at] ?? null),
    );
    shown = next;
    if (focused?.isConnected) focused.focus({ preventScroll: true });
  };
}

export function table(columns, { empty, key = (row) => row.id, tone = () => null }) {
  const titles = Object.keys(columns);
  const head = element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title)));
  const body = element("tbody");
  const grid = element("table", { class: empty ? "stacked" : null }, element("thead", {}, head), body);
  const nothing = faint(empty);
  const cell = (row, view) => (title) => element("td", { "data-title": title }, columns[title](row, view));
  const show = keyed(body, key, (row, view) => element("tr", { class: tone(row) }, ...titles.map(cell(row, view))));
  function update(rows, view) {
    show(rows, view);
    [grid.hidden, nothing.hidden] = [!rows.length, rows.length > 0];
  }
  return { node: element("div", {}, grid, nothing), update };
}
