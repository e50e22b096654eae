// The report panel: the draft, its probabilities and alternatives, and the decisions on it.

import { address } from "./api.js";
import { h, percent } from "./dom.js";
import { wording } from "./wording.js";
import { marker, standing, statusLabel } from "./worklist.js";

const IN_DOUBT_BELOW = 0.9;

export const section = (title, ...children) => h("section", { "data-key": title }, h("h2", {}, title), children);

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

const byline = ({ verdict, reviewer, decided_at }) => [
  h("b", {}, `${wording.verdicts[verdict]} by ${reviewer}`),
  h("time", {}, when(decided_at)),
];

/** `colleague` is the name, which may be empty, of whoever else has the case open. */
export function caseHeading(view, colleague, unsavedReason) {
  const decision = view.row.verdict && view.history.at(-1);
  const cautions = [
    view.row.has_lapsed && whyOpenAgain(view.history.at(-1)),
    ...new Set([view.reason, ...(view.warnings ?? [])]),
    view.trained_on && "The model was trained on this case, so the draft flatters it.",
    unsavedReason && `Your rejection was not saved. Reject again to give its reason: ${unsavedReason}`,
  ].filter(Boolean);
  return [
    h(
      "header",
      {},
      h("h1", {}, view.id),
      h("span.status", { "data-status": view.row.status }, statusLabel(view.row.status)),
      view.status && h("a", { href: address("print", { id: view.id }), target: "_blank" }, "Print"),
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
        view.status &&
          decision.is_of_another_draft &&
          h("em", {}, "The case has been drafted again since, with another result."),
      ),
    cautionBox(cautions),
  ];
}

export function cautionBox(cautions) {
  const paragraphs = cautions.map((text) => h("p", {}, text));
  return cautions.length && h("div.caution", { "data-key": "caution" }, paragraphs);
}

function whyOpenAgain({ verdict, reviewer, is_of_other_tissue }) {
  const why = is_of_other_tissue ? wording.otherTissue : "it has another draft";
  return `This case is open again: ${why} since it was ${wording.verdicts[verdict].toLowerCase()} by ${reviewer}.`;
}

export function draftPanel(view, review) {
  const { evidence } = review;
  if (!view.best_guess) {
    const advice = view.row.verdict ? "" : " Write a report from the slide, or reject the case.";
    return [h("p.soft", {}, `The model gives no diagnosis.${advice}`), accession(view, review), earlierDecisions(view)];
  }
  const form = view.best_guess;
  const alternative = ({ report, probability, note, form: { findings } }, index) => {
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
        note && h("em", {}, note),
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
      fieldsCard(form, evidence, view),
      problemList(form),
      h(
        "div.meters",
        {},
        meter(view.fields_confidence === null ? "Wholly right" : "All fields right", view.row.confidence),
        meter("Cancer", view.cancer_probability),
      ),
      h("details", { "data-key": view.id }, h("summary", {}, "As text"), asText(view)),
    ),
    view.alternatives.length && section("Alternatives", view.alternatives.map(alternative)),
    accession(view, review),
    view.similar_cases.length && section("Similar training cases", view.similar_cases.map(similar)),
    earlierDecisions(view),
  ];
}

/** The accession whole: each part as it stands now, and their summary. */
function accession(view, review) {
  const whole = review.worklist.accessionOf(view);
  if (!whole?.summary && !(whole?.parts.length > 1)) return null;
  const part = (row) =>
    h(
      "button.part",
      {
        "data-key": row.id,
        "data-priority": row.priority,
        "data-verdict": row.verdict,
        "aria-current": row.id === view.id,
        title: row.headline,
        onclick: () => review.open(row.id),
      },
      marker(row),
      h("b", {}, row.part ?? row.id),
      h("span", {}, [row.headline, row.grade].filter(Boolean).join(", ")),
      h("small", {}, standing(row) || statusLabel(row.status)),
    );
  const open = whole.parts.filter((row) => !row.verdict).length;
  return section(
    `Accession ${whole.name}`,
    whole.summary && h("pre.summary", {}, whole.summary),
    open && h("p.soft", {}, `Not reviewed yet: ${open} of ${whole.parts.length} parts.`),
    h("div", {}, whole.parts.map(part)),
  );
}

/** A finding or a quantity that has evidence is a button that shows it. */
export function fieldsCard(form, evidence, { measurements = [], field_probabilities: probabilities = [] } = {}) {
  const line = (className, kind, name, ...children) => {
    const layer = evidence.layerNamed(kind, name);
    if (!layer) return h(`div.${className}`, {}, children);
    const title = kind === "counted" ? "Show the area that was counted" : "Show the evidence";
    const properties = { title, "aria-pressed": layer === evidence.layer, onclick: () => evidence.choose(layer) };
    return h(`button.${className}`, properties, children, h("i.eye"));
  };
  // A field with no probability keeps an empty cell, so that the values stay in line.
  const chance = (field, finding = null) => {
    const found = probabilities.find((one) => one.field === field && one.finding === finding);
    if (!found) return probabilities.length && h("span.chance");
    const title = `The chance that the ${found.label.toLowerCase()} is right`;
    return h("span.chance", { title, "data-doubt": found.probability < IN_DOUBT_BELOW }, percent(found.probability));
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
      chance(control.name, finding?.term),
    );
  };
  const stated = (controls) => controls.filter((control) => control.value !== null);
  const remark = (label, text) => text && h("div.value", {}, h("span", {}, label), h("b", {}, text), chance());
  const header = [form.organ, form.procedure].filter(Boolean).join(", ") || "No organ or procedure";
  const finding = (one, index) => [
    line(
      "finding",
      "support",
      one.term,
      h("span", {}, h("b", {}, one.title), h("span.severity", { "data-severity": one.severity }, one.severity)),
      chance(index === 0 && "diagnosis"),
    ),
    remark("Favor", one.favored),
    stated(one.attributes).map(value(one)),
    remark("With", one.accompanied_by.join(", ")),
  ];
  return h(
    "div.card",
    {},
    h("p.value.specimen", {}, h("span", {}, header), chance("organ")),
    form.findings.map(finding),
    stated(form.notes).map(value(null)),
  );
}

export function problemList({ problems, notice, label_warning }) {
  const item = ({ kind, message }) => h("li", { "data-kind": kind }, message);
  const remarks = [notice, label_warning].map((text) => text && h("li", {}, text));
  return h("ul.problems", { "aria-live": "polite" }, problems.map(item), remarks);
}

function asText(view) {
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
  const header = bestGuess.match(/^[^\n;]*(;|:(?=\n))/)?.[0] ?? "";
  const [words, others] = [text, bestGuess].map((whole) =>
    (text.startsWith(header) ? whole.slice(header.length) : whole)
      .replace(/^\s*- /gm, " ")
      .trim()
      .split(/\s+/),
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

export function earlierDecisions({ history: decisions, row }) {
  const entry = (decision) =>
    h(
      "li",
      {},
      h("p", {}, byline(decision)),
      decision.is_of_other_tissue && h("em", {}, `Since then ${wording.otherTissue}.`),
      decision.report && h("pre", {}, decision.report),
      decision.comment && h("q", {}, decision.comment),
    );
  const earlier = row.verdict ? decisions.slice(0, -1) : decisions;
  return earlier.length && section("Earlier decisions", h("ol.history", {}, earlier.toReversed().map(entry)));
}
