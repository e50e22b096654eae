// The inputs of the editor. Each is drawn from what the server says of an attribute, and calls `set` with a new value.

import { capitalised, h } from "./dom.js";

const MAX_ROW_CHARACTERS = 26;

export function attributeControl(control, group, set) {
  const key = `${group}-${control.name}`;
  const row = (tag, ...children) => h(`${tag}.control`, { "data-key": key }, h("span", {}, control.label), children);
  if (control.derived) return row("label", h("output", { title: "Follows from the values above" }, control.shown));
  if (control.kind === "quantity") return row("label", quantity(control, set));
  const fitsARow =
    control.choices.length <= 5 && control.choices.map(({ label }) => label).join("").length <= MAX_ROW_CHARACTERS;
  return control.kind === "set" || fitsARow
    ? row("div", segments(control, key, set))
    : row("label", menu(control, set));
}

/** A text input that suggests the vocabulary's terms. It calls `set` on change, not on each key. */
export function wordInput(label, list, value, set, properties = {}) {
  const onchange = ({ target }) => set(target.value, target);
  return h("input", { "aria-label": label, list, value: value ?? "", autocomplete: "off", onchange, ...properties });
}

export function offerSuggestions(parent, suggestions) {
  const list = ([id, words]) =>
    h(
      "datalist",
      { id },
      words.map((word) => h("option", { value: word })),
    );
  parent.replaceChildren(...Object.entries(suggestions).map(list));
}

function quantity({ label, value, unit, range: [low, high] }, set) {
  // Browsers' number inputs drop the characters that they do not expect, so "2,5" would become 25.
  const oninput = ({ target }) => set(target.value.trim() || null);
  const input = h("input", { inputmode: "decimal", "aria-label": label, value: value ?? "", oninput });
  return h("span.quantity", {}, h("small", {}, low === high ? `${low}` : `${low}–${high}`), input, unit);
}

function menu({ choices, value }, set) {
  const options = choices.map(({ label }, index) => h("option", { value: index }, capitalised(label)));
  const onchange = ({ target }) => set(choices[target.value]?.value ?? null);
  const chosen = String(choices.findIndex((choice) => choice.value === value));
  return h("select", { value: chosen, onchange }, h("option", { value: -1 }, "Not stated"), options);
}

function segments({ kind, label, choices, value }, name, set) {
  const several = kind === "set";
  const segment = (choice) => {
    const checked = several ? (value ?? []).includes(choice.value) : value === choice.value;
    const onclick = ({ target }) => {
      const ticked = [...target.closest(".segments").querySelectorAll("input")].map((input) => input.checked);
      set(
        several ? choices.filter((_, index) => ticked[index]).map((one) => one.value) : checked ? null : choice.value,
      );
    };
    return h(
      "label",
      {},
      h("input", { type: several ? "checkbox" : "radio", name, checked, onclick }),
      capitalised(choice.label),
    );
  };
  const onkeydown = ({ key, ctrlKey, metaKey, currentTarget }) => {
    if (key === "Backspace" || key === "Delete") return set(null);
    const typed = choices.findIndex((choice) => String(choice.value)[0] === key);
    if (several || typed < 0 || ctrlKey || metaKey) return;
    // Checked at once, or until the server answers Tab would go to the old grade, and the next digit with it.
    Object.assign(currentTarget.querySelectorAll("input")[typed], { checked: true }).focus();
    set(choices[typed].value);
  };
  return h(
    "div.segments",
    { role: several ? "group" : "radiogroup", "aria-label": label, onkeydown },
    choices.map(segment),
  );
}
