// The panel of a held-back label: the report as it was written, and the labels that could be read from it.

import { h } from "./dom.js";
import { earlierDecisions, fieldsCard, section } from "./panel.js";

/** It stays on the screen while the label is corrected. */
export function originalReport({ passages, part }) {
  const passage = ([text, kind]) =>
    kind === "unread" ? h("mark", { title: "Not understood" }, text) : kind === "own" ? h("b", {}, text) : text;
  const isEmpty = !passages.some(([text]) => text.trim());
  return section(
    part ? `The report. The slide is of part ${part}` : "The report",
    isEmpty ? h("p.soft", {}, "It is empty.") : h("pre.original", { tabindex: 0 }, passages.map(passage)),
  );
}

export function labelPanel(view, review) {
  const { best_guess: proposed, alternatives } = view;
  const part = ({ parts, form }, index) =>
    h(
      "button.other",
      { onclick: () => review.useAlternative(index), title: "Start the label from this part" },
      h("b", {}, parts.join(", ")),
      h("span", {}, form.text),
      index < 9 && h("kbd", {}, String(index + 1)),
    );
  const isOverruled = view.row.verdict && view.signed !== proposed?.text;
  return [
    proposed && section(`Proposed label${isOverruled ? ", overruled" : ""}`, fieldsCard(proposed, review.evidence)),
    alternatives.length && section("Which part is on the slide?", alternatives.map(part)),
    !proposed &&
      !alternatives.length &&
      !view.row.verdict &&
      h("p.soft", {}, "No label can be proposed. Write one, or leave the case out."),
    earlierDecisions(view),
  ];
}
