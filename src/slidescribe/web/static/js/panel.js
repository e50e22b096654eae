// The report panel: the draft, its probabilities and alternatives, and the decisions on it.

import { address } from "./api.js";
import { capitalised, h, percent } from "./dom.js";
import { statusLabel } from "./worklist.js";

const section = (title, ...children) => h("section", { "data-key": title }, h("h2", {}, title), children);

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

const byline = ({ verdict, reviewer, decided_at }) => [
  h("b", {}, `${capitalised(verdict)} by ${reviewer}`),
  h("time", {}, when(decided_at)),
];

/** `colleague` is the name, which may be empty, of whoever else has the case open. */
export function caseHeading(view, colleague, unsavedReason) {
  const decision = view.row.verdict && view.history.at(-1);
  const cautions = [
    ...new Set([view.reason, ...view.warnings]),
    view.trained_on && "The model was trained on this case, so the draft flatters it.",
    unsavedReason && `Your rejection was not saved. Reject again to give its reason: ${unsavedReason}`,
  ].filter(Boolean);
  return [
    h(
      "header",
      {},
      h("h1", {}, view.id),
      h("span.status", { "data-status": view.status }, statusLabel(view.status)),
      h("a", { href: address("print", { id: view.id }), target: "_blank" }, "Print"),
      view.patient && h("p.soft", { title: "Patient" }, view.patient),
      colleague !== undefined && h("span.status.colleague", {}, `${colleague || "Someone else"} has it open`),
    ),
    decision &&
      h(
        "div.decision",
        { "data-key": "decision", "data-verdict": decision.verdict },
        h("p", {}, byline(decision)),
        decision.report && decision.report !== view.best_guess?.text && h("pre", {}, decision.report),
        decision.comment && h("q", {}, decision.comment),
        decision.draft_text !== view.report &&
          h("em", {}, "The case has been drafted again since, with another result."),
      ),
    cautions.length &&
      h(
        "div.caution",
        { "data-key": "caution" },
        cautions.map((text) => h("p", {}, text)),
      ),
  ];
}

export function draftPanel(view, review) {
  const { evidence } = review;
  if (!view.best_guess) {
    const advice = view.row.verdict ? "" : " Write a report from the slide, or reject the case.";
    return [h("p.soft", {}, `The model gives no diagnosis.${advice}`), history(view)];
  }
  const form = view.best_guess;
  const alternative = ({ report, probability, form: { findings } }, index) => {
    const isNew = ({ term }) => !form.findings.some((finding) => finding.term === term);
    const layer = findings
      .filter(isNew)
      .map(({ term }) => evidence.layerNamed("support", term))
      .find(Boolean);
    const shows = { "aria-pressed": layer === evidence.layer, onclick: () => evidence.choose(layer) };
    return h(
      "div.alternative",
      {},
      h(
        "button.other",
        { onclick: () => review.useAlternative(index), title: "Start a correction from this" },
        h("b", {}, percent(probability)),
        differences(report, form.text),
        h("kbd", {}, String(index + 1)),
      ),
      layer &&
        h("button", { ...shows, "aria-label": `Evidence for ${layer.name}`, title: "Show the evidence" }, h("i.eye")),
    );
  };
  const similar = ({ report, similarity }) =>
    h(
      "div.other",
      {},
      h("b", { title: "Similarity, from −1 to 1" }, similarity.toFixed(2)),
      differences(report, form.text),
    );
  const isOverruled = view.row.verdict && view.signed !== form.text;
  return [
    section(
      (view.status === "confident" ? "Draft" : "Best guess") + (isOverruled ? ", overruled" : ""),
      fieldsCard(form, evidence, view.measurements),
      problemList(form),
      h("div.meters", {}, meter("Wholly right", view.confidence), meter("Cancer", view.cancer_probability)),
      h("details", { "data-key": view.id }, h("summary", {}, "As text"), wording(view)),
    ),
    view.alternatives.length && section("Alternatives", view.alternatives.map(alternative)),
    view.similar_cases.length && section("Similar training cases", view.similar_cases.map(similar)),
    history(view),
  ];
}

/** A finding or a quantity that has evidence is a button that shows it. */
function fieldsCard(form, evidence, measurements) {
  const line = (className, kind, name, ...children) => {
    const layer = evidence.layerNamed(kind, name);
    if (!layer) return h(`div.${className}`, {}, children);
    const title = kind === "counted" ? "Show the area that was counted" : "Show the evidence";
    const properties = { title, "aria-pressed": layer === evidence.layer, onclick: () => evidence.choose(layer) };
    return h(`button.${className}`, properties, children, h("i.eye"));
  };
  const value = (finding) => (control) => {
    const measured = measurements.find((one) => one.finding === finding?.term && one.attribute === control.name);
    const range =
      measured?.low < measured?.high &&
      h("small", {}, `${Math.round(measured.low)}–${Math.round(measured.high)}${control.unit}`);
    return line(
      "value",
      measured && "counted",
      control.name,
      h("span", {}, control.label),
      range,
      h("b", {}, control.shown),
    );
  };
  const stated = (controls) => controls.filter((control) => control.value !== null);
  const remark = (label, text) => text && h("div.value", {}, h("span", {}, label), h("b", {}, text));
  const header = [form.organ, form.procedure].filter(Boolean).join(", ") || "No organ or procedure";
  const finding = (one) => [
    line(
      "finding",
      "support",
      one.term,
      h("b", {}, one.title),
      h("span.severity", { "data-severity": one.severity }, one.severity),
    ),
    remark("Favor", one.favored),
    stated(one.attributes).map(value(one)),
    remark("With", one.accompanied_by.join(", ")),
  ];
  return h(
    "div.card",
    {},
    h("p.specimen", {}, header),
    form.findings.map(finding),
    stated(form.notes).map(value(null)),
  );
}

export function problemList({ problems, notice, label_warning }) {
  const item = ({ kind, message }) => h("li", { "data-kind": kind }, message);
  const remarks = [notice, label_warning].map((text) => text && h("li", {}, text));
  return h("ul.problems", { "aria-live": "polite" }, problems.map(item), remarks);
}

function wording(view) {
  const accepted = h("pre", {}, view.best_guess.text);
  if (view.report === view.best_guess.text) return accepted;
  return [h("h3", {}, "Once accepted"), accepted, h("h3", {}, "Until then"), h("pre", {}, view.report)];
}

function meter(label, share) {
  const bar = h("i", {}, h("i", { style: `width: ${100 * share}%` }));
  return share !== null && h("div.meter", {}, h("span", {}, label), h("b", {}, percent(share)), bar);
}

/** The text, less a header that it shares with the best guess, with the words marked that the best guess lacks there. */
function differences(text, bestGuess) {
  const header = bestGuess.slice(0, bestGuess.indexOf(";") + 1);
  const [words, others] = [text, bestGuess].map((whole) =>
    (text.startsWith(header) ? whole.slice(header.length) : whole).trim().split(/\s+/),
  );
  const pairs = new Set(others.map((word, index) => `${others[index - 1]} ${bare(word)}`));
  // A number is the same only after the same word: "grade group 4" is not "pattern 4".
  const isShared = (word, index) =>
    /^\d+\W*$/.test(word)
      ? pairs.has(`${words[index - 1]} ${bare(word)}`)
      : others.some((other) => bare(other) === bare(word));
  const onlyLeavesOut =
    words.every(isShared) && others.filter((word) => !words.map(bare).includes(bare(word))).join(" ");
  return h(
    "span",
    {},
    words.map((word, index) => [isShared(word, index) ? word : h("mark", {}, word), " "]),
    onlyLeavesOut && h("del", { title: "Left out" }, onlyLeavesOut),
  );
}

const bare = (word) => word.toLowerCase().replace(/[,;.]$/, "");

function history({ history: decisions, row }) {
  const entry = (decision) =>
    h(
      "li",
      {},
      h("p", {}, byline(decision)),
      decision.report && h("pre", {}, decision.report),
      decision.comment && h("q", {}, decision.comment),
    );
  const earlier = row.verdict ? decisions.slice(0, -1) : decisions;
  return earlier.length && section("Earlier decisions", h("ol.history", {}, earlier.toReversed().map(entry)));
}
