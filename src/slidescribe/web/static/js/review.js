// The page's controller: opens cases and sends decisions.

import { get, post } from "./api.js";
import { byId, capitalised, h, keyed, show } from "./dom.js";
import { Editor } from "./editor.js";
import { ask, reviewerName, toast } from "./messages.js";
import { caseHeading, draftPanel } from "./panel.js";
import { EvidenceView } from "./evidence.js";
import { Worklist } from "./worklist.js";

export const SAVE_KEYS = navigator.platform.startsWith("Mac") ? "⌘ ↵" : "Ctrl ↵";

export class Review {
  evidence = new EvidenceView(() => this.#draw());
  editor = null;
  savedCount = 0;
  #worklist;
  /** Null while a case loads, so that no key decides on a case that is not on the screen. */
  #view = null;
  #opening = null;
  #isDeciding = false;
  #lastDecided = null;

  constructor(cases) {
    this.#worklist = new Worklist(cases, (id) => this.open(id));
    // The second click of a double click would land on the next case.
    byId("actions").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), {
      capture: true,
    });
    const asked = new URLSearchParams(location.hash.slice(1)).get("case");
    this.open(this.#worklist.has(asked) ? asked : (this.#worklist.nextToReview() ?? this.#worklist.neighbour(1)));
  }

  async open(id) {
    if (id === undefined || (this.editor?.isChanged && !confirm("Leave this case, and lose your changes to it?")))
      return;
    const opening = (this.#opening = Symbol());
    this.#view = this.editor = null;
    this.#worklist.select(id);
    this.evidence.clear();
    history.replaceState(null, "", `/#${new URLSearchParams({ case: id })}`);
    const [viewing, viewingTissue] = [get("case", { id }), get("tissue", { id })];
    const view = await viewing;
    if (opening !== this.#opening) return;
    this.#take(view);
    byId("report").scrollTop = 0;
    const tissue = await viewingTissue;
    if (opening === this.#opening) this.evidence.open(tissue, this.#worklist.nextToReview());
  }

  /** The open case stays as it is: a draft that changed under the eye could be accepted unread. */
  relist(cases) {
    this.#worklist.replace(cases);
    toast("The run was drafted again, and the worklist is the new one.");
  }

  step(step) {
    return this.open(this.#worklist.neighbour(step));
  }

  async accept() {
    if (this.#isOpen && this.#view.best_guess) await this.#decide({ verdict: "accepted" });
  }

  async reject() {
    if (!this.#isOpen) return;
    // A decision that is still on its way may move the page on while the question is open.
    const view = this.#view;
    const comment = await ask({
      title: `Reject ${view.id}?`,
      label: "Why, if you wish to say",
      confirm: "Reject",
      maxLength: 4000,
    });
    if (comment !== null) await this.#decide({ verdict: "rejected", comment }, view);
  }

  /** Takes back the decision on this case or, if it has none, the last one made in this tab. */
  async undo() {
    const decided = this.#isOpen ? this.#lastDecided : this.#view;
    if (decided && !this.editor) await this.#reopen(decided);
  }

  async correct(text) {
    const view = this.#view;
    // A decision that is on its way will move the page on, and would take the edits with it.
    if (!view || this.editor || this.#isDeciding) return;
    const start = text ?? view.signed ?? view.best_guess?.text ?? { organ: view.organ, procedure: view.procedure };
    const editor = await Editor.open(start, () => this.#draw());
    if (view !== this.#view) return;
    this.editor = editor;
    this.#draw();
    const first = byId("report").querySelector("[aria-label$='iagnosis']:is(input)");
    first.focus();
    first.select();
  }

  async useAlternative(index) {
    const alternative = this.#view?.alternatives?.[index];
    if (alternative) await this.correct(alternative.report);
  }

  /** A report with warnings is saved only from the button that says so, never by the shortcut. */
  async save(ignoreWarnings = false) {
    const { editor } = this;
    if (!editor) return;
    document.activeElement.blur();
    const report = await editor.settledText();
    if (editor !== this.editor) return;
    await this.#decide({
      verdict: "corrected",
      report,
      comment: editor.comment,
      ignore_warnings: ignoreWarnings,
    });
  }

  cancel() {
    if (this.editor?.isChanged && !confirm("Lose your changes?")) return;
    this.editor = null;
    this.#draw();
  }

  get #isOpen() {
    return this.#view !== null && !this.#view.row.verdict && !this.editor;
  }

  async #reopen(view) {
    await this.#decide({ verdict: "reopened" }, view);
    if (view.id !== this.#view?.id) await this.open(view.id);
  }

  async #decide(decision, view = this.#view) {
    if (!view || this.#isDeciding) return;
    this.#isDeciding = true;
    try {
      const reviewer = await reviewerName();
      if (!reviewer) return;
      const seen = { case: view.id, draft_hash: view.draft_hash, after: view.history.at(-1)?.number ?? null };
      this.#decided(await post("decisions", { ...seen, ...decision, reviewer }));
    } catch (error) {
      if (error.isConflict) await this.#catchUp(view);
      throw error;
    } finally {
      this.#isDeciding = false;
    }
  }

  #decided(view) {
    const { id, row } = view;
    this.savedCount += 1;
    this.#lastDecided = row.verdict ? view : null;
    this.#worklist.update(id, row);
    const isShown = id === this.#view?.id;
    const next = isShown && row.verdict ? this.#worklist.nextToReview() : undefined;
    const said = `${capitalised(row.verdict ?? "reopened")} ${id}.`;
    const ending = isShown && row.verdict && next === undefined ? " That was the last in this list." : "";
    toast(said + ending, { action: row.verdict && keyed("Undo", "U", () => this.#reopen(view)) });
    if (!isShown) return;
    this.editor = null;
    this.#take(view);
    this.open(next);
  }

  /** Show what someone else decided, or the new draft. The reviewer's own edits stay. */
  async #catchUp(stale) {
    const [view, tissue] = await Promise.all([get("case", { id: stale.id }), get("tissue", { id: stale.id })]);
    if (stale !== this.#view) return;
    this.#take(view);
    byId("report").scrollTop = 0;
    if (view.draft_hash !== stale.draft_hash) this.evidence.open(tissue);
  }

  #take(view) {
    this.#view = view;
    this.#worklist.update(view.id, view.row);
    this.#draw();
  }

  #draw() {
    const view = this.#view;
    const body = () => (this.editor ? this.editor.draw() : draftPanel(view, this.evidence, (text) => this.correct(text)));
    show(byId("report"), view && [caseHeading(view), body()]);
    show(byId("actions"), view && this.#actions(view));
  }

  #actions(view) {
    const primary = { class: "primary" };
    if (this.editor) {
      const despite = this.editor.contradicts ? "Save despite the contradiction" : "Save as written";
      const save = this.editor.hasWarnings
        ? h("button.danger", { onclick: () => this.save(true) }, despite)
        : keyed("Save", SAVE_KEYS, () => this.save(), primary);
      return [save, keyed("Cancel", "Esc", () => this.cancel())];
    }
    const correct = (properties) =>
      keyed(view.best_guess || view.signed ? "Correct" : "Write", "C", () => this.correct(), properties);
    const next = (properties) => keyed("Next", "N", () => this.step(1), properties);
    if (view.row.verdict) return [next(primary), correct(), keyed("Reopen", "U", () => this.undo())];
    const first = view.best_guess ? [keyed("Accept", "A", () => this.accept(), primary), correct()] : correct(primary);
    return [first, keyed("Reject", "R", () => this.reject()), next()];
  }
}
