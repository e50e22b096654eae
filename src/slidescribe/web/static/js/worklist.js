// The list of cases. Only the rows in view are in the page, so ten thousand are as quick as ten.

import { byId, capitalised, h, percent, show } from "./dom.js";
import { folded, matcher } from "./search.js";
import { wording } from "./wording.js";

const ROW_PX = 54;
const HEADING_PX = 32;
const LAPSED = "Open again";
const MARKS = { accepted: "✓", corrected: "✎", rejected: "✕" };

export const statusLabel = (status) => capitalised(status.replaceAll("_", " "));

export class Worklist {
  /** The number of the last decision that the list has. */
  lastNumber = 0;
  /** The cases that other tabs have open, each with its reviewer's name. */
  openElsewhere = new Map();
  #cases;
  #parts;
  /** By accession: the summaries that decisions have changed since the list was loaded. */
  #summaries;
  #kind;
  #groups;
  #listed = [];
  #items = [];
  #group = null;
  #current = null;
  #onpick;

  constructor(worklist, onpick) {
    this.#onpick = onpick;
    const states = Object.keys(MARKS).map((verdict) => [verdict, wording.verdicts[verdict]]);
    const option = ([value, label]) => h("option", { value }, label);
    show(byId("state"), [["", "Any state"], ["open", "To review"], ...states].map(option));
    for (const id of ["search", "state", "organ"]) byId(id).oninput = () => this.#refilter();
    byId("search").onkeydown = ({ key, target }) => {
      if (key === "Enter" && this.#listed.length) onpick(this.#listed[0].id);
      if (key === "Enter" || key === "Escape") target.blur();
    };
    // A menu keeps the focus after a change, or the rest of a name that is typed in it would act on the case.
    for (const id of ["state", "organ"]) {
      byId(id).onkeyup = ({ key, target }) => (key === "Enter" || key === "Escape") && target.blur();
    }
    byId("show-worklist").onclick = () => this.#toggle();
    byId("scroller").onscroll = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(byId("scroller"));
    this.replace(worklist);
  }

  /** The filters and the current case stay. */
  replace({ kind, groups, cases, number }) {
    this.#kind = kind;
    this.#groups = groups;
    if (!groups.includes(this.#group)) this.#group = null;
    this.lastNumber = number;
    this.#cases = new Map(cases.map((row, rank) => [row.id, Object.assign(row, { rank })]));
    this.#parts = Map.groupBy(cases, (row) => row.accession);
    this.#summaries = new Map();
    this.#current = this.#cases.get(this.#current?.id);
    const chosen = byId("organ").value;
    const organs = [...new Set([chosen, ...cases.map((row) => row.organ)].filter(Boolean))].sort();
    show(
      byId("organ"),
      h("option", { value: "" }, "Any organ"),
      organs.map((organ) => h("option", { value: organ }, organ)),
    );
    byId("organ").value = chosen;
    this.#filter();
  }

  row(id) {
    return this.#cases.get(id);
  }

  /** The rows of a case's accession, and the newer of the view's own summary and that which came since. */
  accessionOf({ row: { accession }, summary }) {
    const parts = accession && this.#parts.get(accession);
    return parts && { name: accession, parts, summary: newer(summary, this.#summaries.get(accession)).text };
  }

  /** The case that the address names, if the list has it. */
  asked() {
    return this.row(new URLSearchParams(location.hash.slice(1)).get("case"))?.id;
  }

  get currentId() {
    return this.#current?.id;
  }

  search() {
    this.#toggle(true);
    byId("search").select();
  }

  /** The listed case after or before the current one, which may itself be filtered out. */
  neighbour(step) {
    const rank = this.#current?.rank ?? -1;
    return (step > 0 ? this.#listed.find((row) => row.rank > rank) : this.#listed.findLast((row) => row.rank < rank))
      ?.id;
  }

  /** A case that a colleague has open comes last, so that two reviewers do not keep meeting. */
  nextToReview() {
    const undecided = this.#listed.filter((row) => !row.verdict && row !== this.#current);
    const free = undecided.filter((row) => !this.openElsewhere.has(row.id));
    const open = free.length ? free : undecided;
    return (open.find((row) => row.rank > (this.#current?.rank ?? -1)) ?? open[0])?.id;
  }

  select(id) {
    this.#current = this.#cases.get(id);
    history.replaceState(null, "", `/#${new URLSearchParams({ case: id })}`);
    this.#toggle(false);
    // A clicked row that kept the focus would open again at a stray Enter.
    if (document.activeElement.matches(".row")) document.activeElement.blur();
    const scroller = byId("scroller");
    const top = this.#items.find((item) => item.row === this.#current)?.top;
    if (top !== undefined) {
      const lowest = top + 2 * ROW_PX - scroller.clientHeight;
      scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), top - HEADING_PX);
    }
    this.#draw();
  }

  update(changed) {
    if (this.#merge([changed]).length) this.#filter();
  }

  /** Returns the rows that were news, each with the reviewer whose decision it `replaces`. */
  follow({ number, rows, open_elsewhere, summaries = [] }) {
    for (const [name, summary] of summaries) this.#summaries.set(name, newer(summary, this.#summaries.get(name)));
    this.lastNumber = Math.max(this.lastNumber, number);
    if (open_elsewhere) this.openElsewhere = new Map(open_elsewhere);
    const news = this.#merge(rows).filter((row) => row.isNewer);
    if (rows.length) this.#filter();
    return news;
  }

  /** Answers can cross on their way, so a row never goes back to an earlier decision. */
  #merge(rows) {
    return rows.flatMap((changed) => {
      const row = this.#cases.get(changed.id);
      if (!row || changed.number < row.number) return [];
      if (Object.entries(changed).every(([name, value]) => row[name] === value)) return [];
      const before = { isNewer: changed.number > row.number, replaces: row.verdict ? row.reviewer : undefined };
      Object.assign(row, changed, { searchable: undefined });
      return [{ ...changed, ...before }];
    });
  }

  /** In a narrow window the list is a drawer. */
  #toggle(isOpen) {
    byId("show-worklist").setAttribute("aria-expanded", document.body.classList.toggle("listing", isOpen));
  }

  #refilter() {
    byId("scroller").scrollTop = 0;
    this.#filter();
  }

  #filter() {
    const matches = matcher(byId("search").value);
    const [state, organ] = [byId("state").value, byId("organ").value];
    const searchable = (row) =>
      (row.searchable ??= {
        names: folded(`${row.id} ${row.also}`),
        words: folded([statusLabel(row.status), row.has_lapsed ? LAPSED : "", row.headline, row.text].join(" | ")),
      });
    const all = [...this.#cases.values()];
    const matching = all
      .filter((row) => (!state || state === (row.verdict ?? "open")) && (!organ || organ === row.organ))
      .filter((row) => !matches || matches(searchable(row)));
    this.#listed = matching.filter((row) => !this.#group || row.group === this.#group);
    this.#layOut();
    this.#drawChips(Map.groupBy(matching, (row) => row.group));

    const [isDone, how] = this.#kind === "slides" ? [(row) => row.number, "read"] : [(row) => row.verdict, "reviewed"];
    const done = all.filter(isDone).length;
    Object.assign(byId("progress"), { max: all.length || 1, value: done });
    byId("tally").textContent = `${done.toLocaleString()} of ${all.length.toLocaleString()} ${how}`;
  }

  #layOut() {
    let top = 0;
    this.#items = [];
    // A slide's group changes when it has been read, and its row must not move from under the hand.
    for (const [group, rows] of Map.groupBy(this.#listed, (row) => (this.#kind === "slides" ? "Slides" : row.group))) {
      this.#items.push({ top, group, hasFigures: rows.some((row) => row.confidence != null) });
      top += HEADING_PX;
      for (const row of rows) {
        this.#items.push({ top, row });
        top += ROW_PX;
      }
    }
    byId("rows").style.height = `${top}px`;
    this.#draw();
  }

  #drawChips(groups) {
    const chip = (group) => {
      const onclick = () => {
        this.#group = this.#group === group ? null : group;
        this.#refilter();
      };
      const count = (groups.get(group)?.length ?? 0).toLocaleString();
      const properties = { "data-key": group, "data-priority": group, "aria-pressed": group === this.#group, onclick };
      return h("button.chip", properties, h("i.dot"), group, h("b", {}, count));
    };
    show(byId("priorities"), this.#groups.filter((group) => groups.has(group) || group === this.#group).map(chip));
  }

  #draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const inView = this.#items.filter(({ top }) => Math.abs(top - scrollTop - clientHeight / 2) < clientHeight);
    const drawn = inView.map((item) => (item.row ? this.#row(item.row, item.top) : heading(item)));
    show(byId("rows"), this.#items.length ? drawn : h("p.empty", {}, "No case matches."));
  }

  #row(row, top) {
    const properties = {
      "data-key": row.id,
      "data-priority": row.priority,
      "data-verdict": row.verdict,
      "aria-current": row === this.#current,
      style: placed(top, ROW_PX),
      title: [row.id, row.headline, row.verdict && `${standing(row)} by ${row.reviewer}`].join("\n").trim(),
      tabindex: -1,
      onclick: () => this.#onpick(row.id),
    };
    const said = standing(row) || (this.#kind === "labels" ? "" : statusLabel(row.status));
    return h(
      "button.row",
      { ...properties, class: !said.endsWith("%") && "worded" },
      marker(row),
      h("b", {}, row.id),
      h("small", {}, said),
      h("span", {}, [row.organ, row.headline].filter(Boolean).join(" · ")),
    );
  }
}

const newer = (one, other) => (other?.number > one.number ? other : one);

export const marker = (row) => (row.verdict ? h("i.mark", {}, MARKS[row.verdict]) : h("i.dot"));

/** The decision on a case, or else the chance that its draft is right. */
export function standing({ verdict, has_lapsed, confidence }) {
  if (verdict) return wording.verdicts[verdict];
  return has_lapsed ? LAPSED : confidence == null ? "" : percent(confidence);
}

function heading({ group, top, hasFigures }) {
  const column = h(
    "small",
    { title: "The chance that the best guess is right, not the chance of cancer" },
    "Chance right",
  );
  return h("h3", { "data-key": group, style: placed(top, HEADING_PX) }, group, hasFigures && column);
}

const placed = (top, height) => `top: ${top}px; height: ${height}px`;
