// Filters and paging. Each keeps its choice in the address, so that a link shows the same rows.

import { button, element } from "./parts.js";

export function search({ params, ask }, label) {
  const oninput = ({ target }) => ask({ name: target.value, page: null });
  return element("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: params.get("name"),
    oninput,
  });
}

// `options` has the text for each value.
export function choice({ params, ask }, name, label, options) {
  const onchange = ({ target }) => ask({ [name]: target.value, page: null });
  const option = ([value, text]) => element("option", { value, selected: value === params.get(name) }, text);
  return element("select", { "aria-label": label, onchange }, ...Object.entries(options).map(option));
}

export function pager({ params, ask }) {
  const page = () => Number(params.get("page") ?? 1);
  function turn(by) {
    ask({ page: page() + by > 1 ? page() + by : null });
    scrollTo(0, 0);
  }
  const [previous, here, next] = [button("Previous", () => turn(-1)), element("span"), button("Next", () => turn(1))];
  const node = element("div", { class: "toolbar pager" }, previous, here, next);
  function update({ more }) {
    [previous.disabled, next.disabled, node.hidden] = [page() === 1, !more, page() === 1 && !more];
    here.textContent = `Page ${page()}`;
  }
  return { node, update };
}
