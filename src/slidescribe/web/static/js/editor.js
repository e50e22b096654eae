// Correcting a report, by field or as text. Each change goes to the server, which holds the vocabulary and the rules.

import { post } from "./api.js";
import { attributeControl, keptLine, wordInput } from "./controls.js";
import { capitalised, h } from "./dom.js";
import { detailLabel, fieldsCard, partLabel, problemList } from "./panel.js";

export class Editor {
  asText = false;
  comment = "";
  isChanged = false;
  #text;
  #form;
  #fields;
  #failure = null;
  #latest = null;
  #resend = null;
  #places = {};
  #onchange;

  static async open(start, onchange) {
    const form = await (typeof start === "string"
      ? post("form/from-text", { text: start })
      : post("form/from-fields", start));
    return new Editor(form, onchange);
  }

  constructor(form, onchange) {
    this.#take(form);
    this.#onchange = onchange;
  }

  get contradicts() {
    return this.#form.problems.some(({ kind }) => kind === "contradiction");
  }

  get hasWarnings() {
    return this.#form.has_warnings;
  }

  /** The text with every change in it, even one whose answer has not come yet. */
  async settledText() {
    if (this.#failure) this.#resend();
    for (let awaited = null; awaited !== this.#latest;) await (awaited = this.#latest);
    if (this.#failure) throw this.#failure;
    return this.#text;
  }

  async switchMode(asText) {
    await this.settledText();
    this.asText = asText;
    this.#onchange();
  }

  draw() {
    const tab = (label, asText) =>
      h("button", { "aria-pressed": asText === this.asText, onclick: () => this.switchMode(asText) }, label);
    const refusal = this.#failure && { problems: [{ kind: "contradiction", message: this.#failure.message }] };
    const oninput = ({ target }) => (this.comment = target.value);
    const hasDerived = this.#form.findings.some((finding) => finding.attributes.some((control) => control.derived));
    return h(
      "section.editor",
      // A term that is still being typed has not been sent, and is a change all the same.
      { "data-key": "editor", oninput: () => (this.isChanged = true) },
      h("header", {}, h("h2", {}, "Your report"), h("div.tabs", {}, tab("Fields", false), tab("Text", true))),
      this.asText ? this.#textArea() : this.#fieldInputs(),
      problemList(refusal ?? this.#form),
      this.asText &&
        this.contradicts &&
        hasDerived &&
        h("button.link", { onclick: () => this.#change(() => {}) }, "Work out the grades again"),
      h("h3", {}, this.asText ? "Read as" : "Saved as"),
      this.asText ? fieldsCard(this.#form) : h("pre.preview", {}, this.#text),
      h("input", {
        "data-key": "comment",
        "aria-label": "Comment",
        placeholder: "Comment (not part of the report)",
        maxlength: 4000,
        value: this.comment,
        oninput,
      }),
    );
  }

  #take(form) {
    this.#form = form;
    this.#text = form.text;
    this.#fields = fieldsOf(form);
  }

  #send(path, body) {
    this.isChanged = true;
    this.#resend = () => this.#send(path, body);
    const answer = (this.#latest = post(path, body).then(
      (form) => answer === this.#latest && this.#answered(form, null),
      (failure) => answer === this.#latest && this.#answered(null, failure),
    ));
  }

  #answered(form, failure) {
    // An input with the focus keeps its text, which is another line's once the lines have moved up.
    if (form && !this.asText && linesOf(form) < linesOf(this.#form)) document.activeElement.blur();
    if (form) this.#take(form);
    this.#failure = failure;
    this.#onchange();
  }

  #change(edit) {
    edit(this.#fields);
    this.#send("form/from-fields", this.#fields);
  }

  #textArea() {
    const oninput = ({ target }) => this.#send("form/from-text", { text: (this.#text = target.value) });
    return h("textarea", { "aria-label": "Report text", rows: 7, value: this.#text, oninput });
  }

  #fieldInputs() {
    const { organ, procedure, findings, notes, unclear, details, specimens } = this.#form;
    const setOrgan = (text) =>
      this.#change((fields) => {
        fields.organ = text;
        for (const finding of fields.findings) finding.retyped = true;
      });
    const addFinding = emptying((term) =>
      this.#change((fields) => fields.findings.push({ term, attributes: {}, accompanied_by: [] })),
    );
    const written = (text, index) =>
      keptLine("As written", text, (typed) => this.#change((fields) => (fields.unclear[index] = typed)));
    const kept = (list, label) => (one, index) =>
      one.text !== null &&
      keptLine(label(one), one.text, (typed) => this.#change((fields) => (fields[list][index].text = typed)));
    const edited = specimens.find(({ text }) => text === null);
    const noteControls = this.#controls(notes, "notes", (fields) => fields.notes);
    return h(
      "div.fields",
      {},
      edited && h("h3", { "data-key": "part" }, partLabel(edited)),
      h(
        "div.pair",
        { "data-key": "specimen" },
        wordInput("Organ", "organs", organ, setOrgan, { placeholder: "Organ" }),
        wordInput("Procedure", "procedures", procedure, (text) => this.#change((fields) => (fields.procedure = text)), {
          placeholder: "Procedure",
        }),
      ),
      findings.map((finding, index) => this.#findingInputs(finding, index)),
      wordInput("Add a diagnosis", "diagnoses", "", addFinding, { "data-key": "add", placeholder: "Add a diagnosis" }),
      unclear.map(written),
      noteControls.usual,
      noteControls.rare.length && h("details", {}, h("summary", {}, "Notes on the specimen"), noteControls.rare),
      edited && h("div.card", { "data-key": "specimens" }, specimens.map(kept("specimens", partLabel))),
      details.length && h("div.card", { "data-key": "details" }, details.map(kept("details", detailLabel))),
    );
  }

  #findingInputs(finding, index) {
    const change = (edit) => this.#change((fields) => edit(fields.findings[index]));
    const setTerm = (term) => change((own) => Object.assign(own, { term, favored: null, retyped: true }));
    const { usual, rare } = this.#controls(finding.attributes, index, (fields) => fields.findings[index].attributes);
    const feature = (name) => {
      const onclick = () =>
        change((own) => (own.accompanied_by = own.accompanied_by.filter((other) => other !== name)));
      return h("button.chip", { onclick, "aria-label": `Remove ${name}` }, name, h("b", {}, "✕"));
    };
    const addFeature = emptying((name) => change((own) => own.accompanied_by.push(name)));
    const labelled = (label, input) => h("label.control", { "data-key": label }, h("span", {}, label), input);
    const setFavored = (favored) => change((own) => (own.favored = favored));
    const favoring = labelled("Favor", wordInput("Favor", "diagnoses", finding.favored, setFavored));
    return h(
      "fieldset.card",
      { "data-key": index },
      h(
        "div.term",
        { "data-key": "term" },
        wordInput("Diagnosis", "diagnoses", capitalised(finding.term), setTerm),
        h(
          "button",
          { "aria-label": "Remove this diagnosis", title: "Remove", tabindex: -1, onclick: () => setTerm("") },
          "✕",
        ),
      ),
      finding.favored && favoring,
      usual,
      finding.accompanied_by.length && h("div.features", {}, finding.accompanied_by.map(feature)),
      h(
        "details",
        {},
        h("summary", {}, "More"),
        labelled("With", wordInput("Add a feature", "features", "", addFeature)),
        !finding.favored && favoring,
        rare,
      ),
    );
  }

  #controls(controls, group, valuesIn) {
    const set = (name, value) =>
      this.#change((fields) => {
        if (value === null) delete valuesIn(fields)[name];
        else valuesIn(fields)[name] = value;
      });
    // A value that the server refused stays in its box, beside the reason.
    const drawn = (control) =>
      attributeControl({ ...control, value: valuesIn(this.#fields)[control.name] ?? null }, group, (value) =>
        set(control.name, value),
      );
    // A control keeps its place when it gets a value, or it would jump from under the hand.
    const owner = `${this.#form.organ} ${this.#form.findings[group]?.term}`;
    const place = ({ name, usual }) => (this.#places[`${owner} ${name}`] ??= usual ? "usual" : "rare");
    const { usual = [], rare = [] } = Object.groupBy(controls, place);
    return { usual: usual.map(drawn), rare: rare.map(drawn) };
  }
}

const linesOf = ({ findings, unclear, details, specimens }) => [findings, unclear, details, specimens].flat().length;

/** Wrap `add` so that its input is cleared after each entry. */
const emptying = (add) => (text, input) => {
  input.value = "";
  if (text.trim()) add(text);
};

/** The form's stated values, without those that the server derives. */
function fieldsOf({ organ, procedure, findings, notes, unclear, details, specimens }) {
  const stated = (controls) =>
    Object.fromEntries(
      controls.filter(({ value, derived }) => value !== null && !derived).map(({ name, value }) => [name, value]),
    );
  return {
    organ,
    procedure,
    findings: findings.map(({ term, favored, accompanied_by, attributes }) => ({
      term,
      favored,
      accompanied_by: [...accompanied_by],
      attributes: stated(attributes),
    })),
    notes: stated(notes),
    ...structuredClone({ unclear, details, specimens }),
  };
}
