// The page's controller: opens cases and sends decisions.

import { get, post } from "./api.js";
import { byId, h, keyed, show } from "./dom.js";
import { Editor } from "./editor.js";
import { EvidenceView } from "./evidence.js";
import { labelPanel, originalReport } from "./label.js";
import { ask, askName, dismissToast, reviewerName, toast } from "./messages.js";
import { caseHeading, draftPanel } from "./panel.js";
import { wording } from "./wording.js";
import { Worklist } from "./worklist.js";

export const SAVE_KEYS = navigator.platform.startsWith("Mac") ? "⌘ ↵" : "Ctrl ↵";

// Nobody reads a draft in less, so an earlier A is the second half of a double tap.
const MIN_VIEWING_MS = 700;

export class Review {
  evidence = new EvidenceView(() => this.#draw());
  editor = null;
  worklist;
  #isOfLabels;
  /** Null while a case loads, so that no key decides on a case that is not on the screen. */
  #view = null;
  #opening = null;
  #canAccept = false;
  #acceptTimer = null;
  /** While a decision is on its way: a promise of whether it was saved. */
  #saving = null;
  /** The case as it was after this tab's last decision. */
  #lastDecided = null;
  /** Whether that decision, and not the reviewer, opened the current case. */
  #hasAdvanced = false;
  /** The reasons of rejections that were refused, by case id. */
  #unsavedReasons = new Map();
  /** The form that the reviewer was last asked to look at before it is saved. */
  #queriedForm = null;
  #prefetched = null;

  constructor(worklist) {
    this.#isOfLabels = worklist.kind === "labels";
    this.worklist = new Worklist(worklist, (id) => this.open(id));
    // The second click of a double click would land on the next case.
    byId("actions").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), {
      capture: true,
    });
    this.open(this.worklist.asked() ?? this.worklist.nextToReview() ?? this.worklist.neighbour(1));
  }

  async open(id, { keepToast = false } = {}) {
    if (id === undefined || (this.editor?.isChanged && !confirm("Leave this case, and lose your changes to it?")))
      return;
    const opening = (this.#opening = Symbol());
    // The toast's Undo is about the case before this one.
    if (!keepToast) dismissToast();
    this.#view = this.editor = null;
    this.#canAccept = this.#hasAdvanced = false;
    clearTimeout(this.#acceptTimer);
    this.#acceptTimer = null;
    this.worklist.select(id);
    this.evidence.clear();
    const loading = this.#load(id);
    loading.tissue.catch(() => {});
    const view = await loading.view;
    if (opening !== this.#opening) return;
    this.#take(view);
    this.#scrollToTheStart();
    const tissue = await loading.tissue.catch((error) => ({ slides: [{ error: error.message }], layers: [] }));
    if (opening !== this.#opening) return;
    this.#delayAccept();
    const next = this.worklist.nextToReview();
    this.evidence.open(tissue, next);
    if (next !== undefined) this.#prefetch(next);
  }

  /** An undecided case stays as it is: a draft that changed under the eye could be accepted unread. */
  relist(worklist) {
    this.#prefetched = null;
    this.worklist.replace(worklist);
    toast(wording.relisted);
    const view = this.#view;
    const hasLapsed = view?.row.verdict && this.worklist.row(view.id)?.has_lapsed;
    if (hasLapsed && !this.editor) this.open(view.id, { keepToast: true });
  }

  /** Take in colleagues' decisions. One on the open case is shown, unless the reviewer is in the middle of their own. */
  follow(news) {
    const told = this.#takeNews(news);
    if (told) toast(told, { failure: true });
    const isStale = this.#view && this.worklist.row(this.#view.id)?.number > this.#view.row.number;
    if (isStale && !this.editor && !this.#saving) this.#refresh(this.#view).catch(() => {});
    this.#draw();
  }

  step(step) {
    return this.open(this.worklist.neighbour(step));
  }

  async accept() {
    if (!this.#view?.best_guess || this.#view.row.verdict || this.editor) return;
    if (this.#canAccept) await this.#decide({ verdict: "accepted" });
    else if (this.#acceptTimer) this.#delayAccept();
  }

  async reject() {
    // A decision that is still on its way may move the page on while the question is open.
    const view = this.#view;
    if (!view || this.editor || view.row.verdict === "rejected") return;
    const comment = await ask({
      title: `${wording.reject} ${view.id}?`,
      label: "Why, if you wish to say",
      confirm: wording.reject,
      value: this.#unsavedReasons.get(view.id) ?? ownComment(view, null),
      maxLength: 4000,
    });
    if (comment === null) return;
    this.#unsavedReasons.set(view.id, comment);
    await this.#saving;
    await this.#decide({ verdict: "rejected", comment }, view);
  }

  /** Takes back the reviewer's own decision: that on a case they chose to open, or else their last. */
  async undo() {
    if ((await this.#saving) === false || this.editor) return;
    const view = this.#isOwn(this.#view) && !this.#hasAdvanced ? this.#view : this.#lastDecided;
    if (this.#isOwn(view)) await this.#reopen(view);
    else toast("You have no decision to undo.");
  }

  /** Opens the editor at once, so that the very next key goes into it. */
  correct(form = this.#view?.start) {
    // A decision that is on its way will move the page on, and would take the edits with it.
    if (!this.#view || this.editor || this.#saving) return;
    this.editor = new Editor(form, ownComment(this.#view, form.text), () => this.#draw());
    this.#draw();
    this.#scrollToTheStart();
    const first = byId("report").querySelector("[aria-label$='iagnosis']:is(input)");
    first.focus();
    first.select();
  }

  useAlternative(index) {
    const alternative = this.#view?.alternatives?.[index];
    if (alternative) this.correct(alternative.form);
  }

  /** A report with warnings is saved only from the button that says so, never by the shortcut. */
  async save(ignoreWarnings = false) {
    const { editor } = this;
    if (!editor || editor.isSaving) return;
    const [seen, focused] = [editor.form, document.activeElement];
    focused.blur();
    editor.isSaving = true;
    this.#draw();
    try {
      const form = await editor.settledForm();
      if (editor !== this.editor) return;
      // A click on Save sends the term first, so its answer may have come only just before.
      if (form.drops_values && form !== this.#queriedForm && performance.now() - editor.formShownAt < MIN_VIEWING_MS) {
        this.#queriedForm = form;
        throw new Error(`Not saved yet. ${form.notice} Save again if that is right.`);
      }
      await this.#decide({
        verdict: "corrected",
        report: form.text,
        comment: editor.comment,
        ignore_warnings: ignoreWarnings && form.warnings.every((warning) => seen.warnings.includes(warning)),
      });
    } finally {
      editor.isSaving = false;
      this.#draw();
      if (editor === this.editor) focused.focus();
    }
  }

  cancel() {
    if (this.editor?.isSaving || (this.editor?.isChanged && !confirm("Lose your changes?"))) return;
    this.editor = null;
    this.#draw();
  }

  /** Returns what the reviewer must be told: a colleague decided the case being edited, or one of theirs. */
  #takeNews(news) {
    const sentence = ({ id, reviewer, verdict, replaces }) => {
      const said = `${reviewer} has ${wording.verdicts[verdict ?? "reopened"].toLowerCase()} ${id}`;
      if (reviewer === reviewerName()) return "";
      if (replaces === reviewerName()) return `${said}, which replaces your decision.`;
      return this.editor && id === this.#view.id ? `${said}, while you were correcting it.` : "";
    };
    return this.worklist.follow(news).map(sentence).filter(Boolean).join(" ");
  }

  #isOwn(view) {
    return Boolean(view?.row.verdict) && view.row.reviewer === reviewerName();
  }

  #delayAccept() {
    this.#canAccept = false;
    clearTimeout(this.#acceptTimer);
    this.#acceptTimer = setTimeout(() => {
      this.#canAccept = true;
      this.#draw();
    }, MIN_VIEWING_MS);
  }

  #load(id) {
    const ready = this.#prefetched;
    this.#prefetched = null;
    if (ready?.id === id && ready.number === this.worklist.row(id)?.number) return ready;
    return { view: get("case", { id }), tissue: get("tissue", { id }) };
  }

  /** Fetch the next case now, so that it appears with the decision on this one. */
  async #prefetch(id) {
    const loading = { id, number: this.worklist.row(id).number, ...this.#load(id) };
    this.#prefetched = loading;
    await Promise.all([loading.view, loading.tissue]).catch(() => {
      if (this.#prefetched === loading) this.#prefetched = null;
    });
  }

  async #reopen(view, comment = "") {
    const isSaved = await this.#decide({ verdict: "reopened", comment }, view);
    if (isSaved && view.id !== this.#view?.id) await this.open(view.id, { keepToast: true });
  }

  async #reopenForColleague(view) {
    const comment = await ask({
      title: `Withdraw the decision of ${view.row.reviewer} on ${view.id}?`,
      label: "Why, if you wish to say",
      confirm: "Withdraw",
      maxLength: 4000,
    });
    if (comment !== null) await this.#reopen(view, comment);
  }

  /** Resolves to whether the decision was saved. A refusal is thrown. */
  async #decide(decision, view = this.#view) {
    if (!view || this.#saving) return false;
    const sending = this.#send(decision, view).finally(() => (this.#saving = null));
    this.#saving = sending.catch(() => false);
    return sending;
  }

  async #send(decision, view) {
    const reviewer = reviewerName() ?? (await askName());
    if (!reviewer) return false;
    const seen = { case: view.id, draft_hash: view.draft_hash, after: view.history.at(-1)?.number ?? null };
    try {
      const saved = await post("decisions", { ...seen, ...decision, reviewer }, { since: this.worklist.lastNumber });
      this.#decided(saved, decision.verdict === "reopened");
      return true;
    } catch (error) {
      if (error.isConflict) await this.#refresh(view, { evenIfRedrafted: true });
      throw view.id === this.#view?.id ? error : new Error(`${view.id}: ${error.message}`);
    }
  }

  #decided(view, wasUndo) {
    const { id, row, changes } = view;
    // An undo may leave a colleague's decision standing.
    const isOwn = Boolean(row.verdict) && !wasUndo;
    this.#lastDecided = isOwn ? view : null;
    this.#unsavedReasons.delete(id);
    const isShown = id === this.#view?.id;
    if (isShown) {
      this.editor = null;
      this.#take(view);
    } else this.worklist.update(row);
    // Colleagues' decisions come with the answer, so that the next case is one that is still open.
    const told = this.#takeNews(changes);
    const next = isShown && isOwn ? this.worklist.nextToReview() : undefined;
    const restored = row.verdict && wasUndo && `Undone. The decision of ${row.reviewer} on ${id} stands again.`;
    const said = restored || `${wording.verdicts[row.verdict ?? "reopened"]} ${id}.`;
    const ending = isShown && isOwn && next === undefined ? " That was the last in this list." : "";
    toast(`${said}${ending} ${told}`, { action: isOwn && keyed("Undo", "U", () => this.#reopen(view)) });
    this.open(next, { keepToast: true });
    this.#hasAdvanced = isOwn;
  }

  /** Show what someone else decided, or the new draft. The reviewer's own edits stay. */
  async #refresh(stale, { evenIfRedrafted = false } = {}) {
    const view = await get("case", { id: stale.id });
    const isRedrafted = view.draft_hash !== stale.draft_hash;
    if (!evenIfRedrafted && (isRedrafted || this.editor || this.#saving)) return;
    const tissue = isRedrafted && (await get("tissue", { id: stale.id }));
    if (stale !== this.#view) return;
    this.#delayAccept();
    this.#take(view);
    byId("report").scrollTop = 0;
    if (tissue) this.evidence.open(tissue);
  }

  /** In a held-back label's report, that is where the words in doubt are. */
  #scrollToTheStart() {
    const marked = [".original mark", ".original b"].map((selector) => document.querySelector(selector)).find(Boolean);
    marked?.scrollIntoView({ block: "center" });
    byId("report").scrollTop = 0;
  }

  #take(view) {
    this.#view = view;
    this.worklist.update(view.row);
    this.#draw();
  }

  #draw() {
    const view = this.#view;
    const heading = () => caseHeading(view, this.worklist.openElsewhere.get(view.id), this.#unsavedReason(view));
    const panel = this.#isOfLabels ? labelPanel : draftPanel;
    const body = () => this.editor?.draw(this.#undoneRemark(view)) ?? panel(view, this);
    show(byId("report"), view && [heading(), this.#isOfLabels && originalReport(view), body()]);
    show(byId("actions"), view && this.#actions(view));
  }

  #unsavedReason(view) {
    return !this.#saving && this.#unsavedReasons.get(view.id);
  }

  #undoneRemark({ undone, best_guess }) {
    if (undone?.verdict !== "corrected" || undone.report !== this.editor.form.text) return null;
    const onclick = () => {
      this.editor = null;
      this.correct(best_guess);
    };
    const restart = best_guess && h("button.link", { onclick }, "Start from the draft");
    return h("p.soft", {}, "This is the correction that was undone. ", restart);
  }

  #actions(view) {
    const primary = { class: "primary" };
    if (this.editor) {
      const despite = this.editor.contradicts ? "Save despite the contradiction" : "Save as written";
      const { warnings, label_warning } = this.editor.form;
      // What no model can learn may be a report, but it is no label.
      const save =
        warnings.length && !(this.#isOfLabels && label_warning)
          ? h("button.danger", { onclick: () => this.save(true) }, despite)
          : keyed("Save", SAVE_KEYS, () => this.save(), primary);
      return [save, keyed("Cancel", "Esc", () => this.cancel())];
    }
    const correct = (properties) =>
      keyed(view.best_guess || view.signed ? "Correct" : "Write", "C", () => this.correct(), properties);
    const next = (properties) => keyed("Next", "N", () => this.step(1), properties);
    const reject = view.row.verdict !== "rejected" && keyed(wording.reject, "R", () => this.reject());
    if (view.row.verdict) {
      const reopen = this.#isOwn(view)
        ? h("button", { onclick: () => this.#reopen(view) }, "Reopen")
        : h("button", { onclick: () => this.#reopenForColleague(view) }, "Reopen…");
      return [next(primary), correct(), reject, reopen];
    }
    const accept = keyed(wording.accept, "A", () => this.accept(), { ...primary, "aria-disabled": !this.#canAccept });
    return [view.best_guess ? [accept, correct()] : correct(primary), reject, next()];
  }
}

/** What this reviewer said of `report`, or of a rejection if it is null, in the decision that stands or was undone. */
function ownComment({ row, history, undone }, report) {
  const decision = row.verdict ? history.at(-1) : undone;
  const isOwn = decision?.reviewer === reviewerName() && decision.verdict !== "reopened";
  return isOwn && decision.report === report ? decision.comment : "";
}
