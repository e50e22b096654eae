// The page's controller for plain slides, which are looked at and never decided.

import { get } from "./api.js";
import { byId, h, keyed, show } from "./dom.js";
import { EvidenceView } from "./evidence.js";
import { cautionBox, section } from "./panel.js";
import { Worklist } from "./worklist.js";

export class Browse {
  evidence = new EvidenceView(() => this.#draw());
  worklist;
  #view = null;
  #opening = null;

  constructor(worklist) {
    this.worklist = new Worklist(worklist, (id) => this.open(id));
    this.open(this.worklist.asked() ?? this.worklist.neighbour(1));
  }

  async open(id) {
    if (id === undefined) return;
    const opening = (this.#opening = Symbol());
    if (id !== this.#view?.id) {
      this.#view = null;
      this.worklist.select(id);
      this.evidence.clear();
    }
    const view = await get("case", { id });
    if (opening !== this.#opening) return;
    const isShown = Boolean(this.#view?.tissue);
    this.#view = view;
    this.worklist.update(view.row);
    if (view.tissue && !isShown) this.evidence.open(view.tissue, this.worklist.neighbour(1));
    this.#draw();
  }

  step(step) {
    return this.open(this.worklist.neighbour(step));
  }

  /** A slide that was waiting for its survey is opened again once its row has changed. */
  follow(news) {
    this.worklist.follow(news);
    const view = this.#view;
    if (view && !view.tissue && this.worklist.row(view.id).number > view.row.number) this.open(view.id);
  }

  #draw() {
    show(byId("report"), this.#view && this.#panel(this.#view));
    show(
      byId("actions"),
      keyed("Previous", "P", () => this.step(-1)),
      keyed("Next", "N", () => this.step(1), { class: "primary" }),
    );
  }

  #panel({ id, row, remarks, facts }) {
    const { evidence } = this;
    const fact = ([label, text]) => h("div.value", {}, h("span", {}, label), h("b", {}, text));
    const layer = (one) =>
      h(
        "button.value",
        { "aria-pressed": one === evidence.layer, onclick: () => evidence.choose(one), title: "Show it on the slide" },
        h("span", {}, one.label),
        h("b", {}, one.tally),
        h("i.eye"),
      );
    return [
      h("header", {}, h("h1", {}, id), h("span.status", { "data-status": row.status.toLowerCase() }, row.status)),
      cautionBox(remarks),
      facts.length && section("Quality", h("div.card", {}, facts.map(fact), evidence.layers.map(layer))),
      h("p.soft", {}, "There is no draft here. For drafts, train a model and review the run that `report` writes."),
    ];
  }
}
