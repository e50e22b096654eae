// The report editor. The text is what is saved, and the fields below it are how the server reads that text.

import { post } from "./api.js";
import { attributeControl, wordInput } from "./controls.js";
import { capitalised, h } from "./dom.js";
import { problemList } from "./panel.js";
import { wording } from "./wording.js";

export class Editor {
  isChanged = false;
  isSaving = false;
  form;
  /** On the clock of `performance.now()`. */
  formShownAt;
  comment;
  #text;
  #fields;
  /** The organ and procedure that a text with none is given. */
  #header;
  /** "text" or "fields" while a change is on its way. The other is locked, or that change would be overwritten. */
  #pending = null;
  #failure = null;
  #latest = null;
  #resend = null;
  #places = {};
  #onchange;

  constructor(form, comment, onchange) {
    this.#take(form);
    this.#header = { organ: form.organ, procedure: form.procedure };
    this.comment = comment;
    this.#onchange = onchange;
  }

  get contradicts() {
    return this.form.problems.some(({ kind }) => kind === "contradiction");
  }

  /** The form with every change in it, even one whose answer has not come yet. */
  async settledForm() {
    if (this.#failure) this.#resend();
    for (let awaited = null; awaited !== this.#latest;) await (awaited = this.#latest);
    if (this.#failure) throw this.#failure;
    return this.form;
  }

  draw(remark) {
    const refusal = this.#failure && { problems: [{ kind: "contradiction", message: this.#failure.message }] };
    const hasDerived = this.form.findings.some((finding) => finding.attributes.some((control) => control.derived));
    const link = (label, onclick) => h("button.link", { onclick }, label);
    const ontype = ({ target }) => this.#send("text", { text: (this.#text = target.value), ...this.#header });
    return h(
      "section.editor",
      // A term that is still being typed has not been sent, and is a change all the same.
      { "data-key": "editor", inert: this.isSaving, oninput: () => (this.isChanged = true) },
      h("h2", {}, wording.own),
      remark,
      h("textarea", {
        "aria-label": "Report text",
        readonly: this.#pending === "fields",
        rows: 4,
        value: this.#text,
        oninput: ontype,
      }),
      this.#fieldInputs(),
      problemList(refusal ?? this.form),
      refusal && link("Take that change back", () => this.#answered(this.form, null)),
      !refusal && this.contradicts && hasDerived && link("Work out the grades again", () => this.#change(() => {})),
      h("input", {
        "data-key": "comment",
        "aria-label": "Comment",
        placeholder: "Comment (not part of the report)",
        maxlength: 4000,
        value: this.comment,
        oninput: ({ target }) => (this.comment = target.value),
      }),
    );
  }

  #take(form) {
    this.form = form;
    this.formShownAt = performance.now();
    this.#text = form.text;
    this.#fields = fieldsOf(form);
  }

  #send(source, body) {
    this.isChanged = true;
    this.#pending = source;
    this.#resend = () => this.#send(source, body);
    const answer = (this.#latest = post(`form/from-${source}`, body).then(
      (form) => answer === this.#latest && this.#answered(form, null),
      (failure) => answer === this.#latest && this.#answered(null, failure),
    ));
    this.#onchange();
  }

  #answered(form, failure) {
    if (form && this.#pending === "fields") {
      this.#header = { organ: form.organ, procedure: form.procedure };
      // An input with the focus keeps its text, which is another finding's once the findings have moved.
      const terms = (findings) => findings.map(({ term }) => term.toLowerCase()).join("\n");
      const hasMoved = this.#fields.findings.length > 1 && terms(form.findings) !== terms(this.#fields.findings);
      if (hasMoved && document.activeElement.matches(".term input")) document.activeElement.blur();
    }
    if (form) this.#take(form);
    this.#pending = null;
    this.#failure = failure;
    this.#onchange();
  }

  #change(edit) {
    edit(this.#fields);
    this.#send("fields", this.#fields);
  }

  #fieldInputs() {
    const { findings, notes, part } = this.form;
    const headerInput = (name, label, list) =>
      wordInput(label, list, this.#fields[name], (text) => this.#change((fields) => (fields[name] = text)), {
        placeholder: label,
      });
    const addFinding = emptying((term) =>
      this.#change((fields) => fields.findings.push({ term, attributes: {}, accompanied_by: [] })),
    );
    const noteControls = this.#controls(notes, "notes", (fields) => fields.notes);
    return h(
      "fieldset.fields",
      // The fields are of `form.text`, so a change to them would overwrite a text that the server has not read.
      { disabled: this.#pending === "text" || this.#text !== this.form.text },
      part && h("h3", { "data-key": "part" }, `Part ${part}`),
      h(
        "div.pair",
        { "data-key": "specimen" },
        headerInput("organ", "Organ", "organs"),
        headerInput("procedure", "Procedure", "procedures"),
      ),
      findings.map((finding, index) => this.#findingInputs(finding, index)),
      wordInput("Add a diagnosis", "diagnoses", "", addFinding, { "data-key": "add", placeholder: "Add a diagnosis" }),
      noteControls.usual,
      noteControls.rare.length && h("details", {}, h("summary", {}, "Notes on the specimen"), noteControls.rare),
    );
  }

  #findingInputs(finding, index) {
    const change = (edit) => this.#change((fields) => edit(fields.findings[index]));
    const setTerm = (term) => change((own) => Object.assign(own, { term, favored: null }));
    const { usual, rare } = this.#controls(finding.attributes, index, (fields) => fields.findings[index].attributes);
    const feature = (name) => {
      const onclick = () =>
        change((own) => (own.accompanied_by = own.accompanied_by.filter((other) => other !== name)));
      return h("button.chip", { onclick, "aria-label": `Remove ${name}` }, name, h("b", {}, "✕"));
    };
    const addFeature = emptying((name) => change((own) => own.accompanied_by.push(name)));
    const labelled = (label, input) => h("label.control", { "data-key": label }, h("span", {}, label), input);
    const setFavored = (favored) => change((own) => (own.favored = favored));
    const favoring = labelled(
      "Favor",
      wordInput("Favor", "diagnoses", this.#fields.findings[index].favored, setFavored),
    );
    return h(
      "fieldset.card",
      { "data-key": index },
      h(
        "div.term",
        { "data-key": "term" },
        wordInput("Diagnosis", "diagnoses", capitalised(this.#fields.findings[index].term), setTerm),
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
    const owner = `${this.form.organ} ${this.form.findings[group]?.term}`;
    const place = ({ name, usual }) => (this.#places[`${owner} ${name}`] ??= usual ? "usual" : "rare");
    const { usual = [], rare = [] } = Object.groupBy(controls, place);
    return { usual: usual.map(drawn), rare: rare.map(drawn) };
  }
}

/** Wrap `add` so that its input is cleared after each entry. */
const emptying = (add) => (text, input) => {
  input.value = "";
  if (text.trim()) add(text);
};

/** The form's stated values, without those that the server derives. */
function fieldsOf({ text, organ, procedure, findings, notes }) {
  const stated = (controls) =>
    Object.fromEntries(
      controls.filter(({ value, derived }) => value !== null && !derived).map(({ name, value }) => [name, value]),
    );
  return {
    text,
    organ,
    procedure,
    findings: findings.map(({ term, favored, accompanied_by, attributes }) => ({
      term,
      favored,
      accompanied_by: [...accompanied_by],
      attributes: stated(attributes),
    })),
    notes: stated(notes),
  };
}
