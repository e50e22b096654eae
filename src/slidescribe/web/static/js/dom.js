// Building and updating the page. Strings only ever become text nodes, so a report or a file name is never markup.

const LIVE = ["value", "checked"];
const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown"];

export const byId = (id) => document.getElementById(id);

/** Rounded down, as in a draft's own text. */
export const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.floor(100 * share + 1e-9)}%`);

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** h("p.soft", {title: "…"}, "text", child, [children]). Empty children are left out. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.append(...children.flat(Infinity).filter(Boolean));
  for (const [name, value] of Object.entries(properties)) {
    if (LIVE.includes(name) || HANDLERS.includes(name)) element[name] = value;
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return element;
}

/** Patch `parent` to have these children. Existing nodes are reused, so focus, carets and clicks survive. */
export function show(parent, ...children) {
  patchChildren(parent, h("div", {}, children));
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const identity = (node) => `${node.nodeName} ${node.getAttribute?.("data-key")}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((fresh) => patched(spare.get(identity(fresh))?.shift(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patched(node, fresh) {
  if (!node) return fresh;
  if (node.nodeType === Node.TEXT_NODE) return Object.assign(node, { data: fresh.data });
  const { value, checked } = fresh;
  const isBeingTypedIn = node === document.activeElement && !node.readOnly;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const attribute of fresh.attributes) {
    if (node.getAttribute(attribute.name) !== attribute.value) node.setAttribute(attribute.name, attribute.value);
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  patchChildren(node, fresh);
  if (node.matches("[type=radio], [type=checkbox]")) node.checked = checked;
  else if (node.matches("select") || (node.matches("input, textarea") && !isBeingTypedIn)) {
    node.value = value;
  }
  return node;
}

export function keyed(label, key, onclick, properties = {}) {
  return h("button", { "data-key": label, onclick, ...properties }, label, h("kbd", { "aria-hidden": true }, key));
}
