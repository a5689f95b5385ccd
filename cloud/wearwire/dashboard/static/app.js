// Shows the page that the address names, and feeds it the server's events.

import { alerts, quarantine, subjects } from "./lists.js";
import { models } from "./models.js";
import { overview } from "./overview.js";
import { dropCharts, element } from "./parts.js";
import { subject } from "./subject.js";

const PAGES = { overview, subjects, alerts, models, quarantine };
const RETRY_MS = 2000;
const [main, link, waiting, synthetic] = ["main", "#link", "#unacknowledged", "#synthetic"].map((selector) =>
  document.querySelector(selector),
);
let events, retry;

function say(text, kind = "") {
  if (link.textContent !== text) Object.assign(link, { textContent: text, className: `badge ${kind}` });
}

function listen(address, page) {
  events?.close();
  clearTimeout(retry);
  events = new EventSource(address);
  events.onmessage = ({ data }) => {
    const view = JSON.parse(data);
    say("live");
    waiting.textContent = view.unacknowledged > 999 ? "999+" : view.unacknowledged;
    [waiting.hidden, synthetic.hidden] = [!view.unacknowledged, !view.synthetic];
    page.update(view);
  };
  events.onerror = () => {
    say("not live", "alarm");
    events.close();
    retry = setTimeout(() => listen(address, page), RETRY_MS);
  };
}

function show() {
  const [, wanted, id] = location.hash.match(/^#\/(\w*)(?:\/(\d+))?$/) ?? [];
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "overview";
  const single = name === "subjects" && id;
  const address = single ? `/api/subjects/${id}` : `/api/${name}`;
  const heading = element("h1");
  const retitle = (title) => ([heading.textContent, document.title] = [title, `${title} · wearwire`]);
  dropCharts();
  const page = (single ? subject : PAGES[name])({
    retitle,
    redraw: show,
    refilter: (query) => listen(address + query, page),
  });
  retitle(page.title);
  main.replaceChildren(heading, ...page.nodes);
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = (tab.hash.slice(2) || "overview") === name ? "page" : null;
  }
  listen(address, page);
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
});
show();
