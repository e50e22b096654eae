// The middle of the page: a case's slides, one layer of evidence over them, and that layer's best tiles.

import { address, post } from "./api.js";
import { byId, h, keyed, percent, show } from "./dom.js";
import { AREAS, heat, Overlay } from "./overlay.js";
import { Viewer } from "./viewer.js";

const TITLES = { support: "Evidence for ", counted: "Counted in " };

export class EvidenceView {
  viewer = new Viewer({ onmove: () => this.#redraw(), onsettle: () => this.#prefetch() });
  layers = [];
  layer = null;
  #overlay = new Overlay(this.viewer.surface);
  #slides = [];
  #slide = null;
  #tile = null;
  #coloured = true;
  /** What the reviewer last chose with the Colours button. It holds from case to case. */
  #wantsColours = true;
  #nextCase = null;
  #onlayer;

  constructor(onlayer) {
    this.#onlayer = onlayer;
  }

  /** Never leave one case's tissue beside another's report. */
  clear() {
    this.open({ slides: [], layers: [] });
    this.viewer.showOpening();
  }

  open({ slides, layers }, nextCase = null) {
    this.#slides = slides;
    this.#nextCase = nextCase;
    this.#tile = null;
    this.layers = layers;
    this.layer = layers[0] ?? null;
    this.#coloured = this.#wantsColours && !this.layer?.opens_bare;
    const [likeliest] = slides
      .filter((one) => one.positive)
      .sort((a, b) => b.cancer_probability - a.cancer_probability);
    this.#openSlide(likeliest ?? this.#slideOf(this.layer?.best[0]) ?? slides[0]);
    this.#onlayer();
  }

  layerNamed(kind, name) {
    return this.layers.find((layer) => layer.kind === kind && layer.name === name);
  }

  /** Goes to the slide that has the most of the layer, unless the open one has some. */
  choose(layer) {
    this.layer = layer;
    this.#tile = null;
    this.#coloured = this.#wantsColours = true;
    const most = this.#slides.toSorted((a, b) => this.#strongTiles(b) - this.#strongTiles(a))[0];
    const best = this.#strongTiles(most) ? most : this.#slideOf(layer.best[0]);
    if (best && best !== this.#slide && !this.#strongTiles(this.#slide)) this.#openSlide(best);
    else this.viewer.fit();
    this.#refresh();
    this.#onlayer();
  }

  nextLayer() {
    if (this.layer) this.choose(after(this.layers, this.layer, 1));
  }

  nextTile(step) {
    if (this.#bestTiles.length) this.#flyTo(after(this.#bestTiles, this.#tile, step));
  }

  nextSlide() {
    if (this.#slides.length > 1) this.#openSlide(after(this.#slides, this.#slide, 1));
  }

  toggleColours() {
    this.#coloured = this.#wantsColours = !this.#coloured;
    this.#refresh();
  }

  get #bestTiles() {
    return this.layer?.best.filter((tile) => this.#slideOf(tile)) ?? [];
  }

  #strongTiles(slide, layer = this.layer) {
    return layer?.strong_tiles[this.#slides.indexOf(slide)] ?? 0;
  }

  /** The number counts the slide's strong tiles in the open layer. */
  #tab(slide) {
    const { positive, cancer_probability: cancer } = slide;
    const mark = { role: "img", "aria-label": "Positive", title: "Drafted alone, this slide has cancer" };
    const count = this.#strongTiles(slide);
    const figures = [
      cancer != null && `cancer ${percent(cancer)}`,
      count && `${count.toLocaleString()} ${count === 1 ? "tile" : "tiles"}`,
    ].filter(Boolean);
    return h(
      "button",
      { "aria-pressed": slide === this.#slide, onclick: () => this.#openSlide(slide) },
      positive && h("i.dot", { ...mark, "data-priority": "Cancer" }),
      h("span", {}, slide.id),
      figures.length && h("small", {}, figures.join(", ")),
    );
  }

  #slideOf(tile) {
    return this.#slides.find((slide) => slide.boxes && tile >= slide.first_tile && boxOf(slide, tile).length);
  }

  #openSlide(slide) {
    this.#slide = slide;
    this.viewer.open(slide);
    this.#refresh();
  }

  #flyTo(tile) {
    this.#tile = tile;
    const slide = this.#slideOf(tile);
    if (slide === this.#slide) this.#refresh();
    else this.#openSlide(slide);
    this.viewer.flyTo(boxOf(slide, tile));
  }

  #refresh() {
    const isHere = this.#tile !== null && this.#slideOf(this.#tile) === this.#slide;
    this.#overlay.set(this.#slide, this.#coloured ? this.layer : null);
    this.#overlay.marked = isHere ? boxOf(this.#slide, this.#tile) : null;
    this.#redraw();
    show(byId("slides"), this.#slides.length > 1 && this.#slides.map((slide) => this.#tab(slide)));
    const none = this.#slide && h("p.none", {}, "There are no tiles to show.");
    show(byId("evidence"), this.layer ? [this.#heading(), h("div.tiles", {}, this.#thumbnails())] : none);
  }

  #redraw() {
    this.#overlay.draw(this.viewer.placement);
  }

  #heading() {
    const { kind, label, tally, is_relative } = this.layer;
    const stops = [0, 25, 50, 75, 100].map((score) => heat(score, 0.15 + 0.0085 * score));
    const ramp = `background: linear-gradient(to right, ${stops})`;
    const area = AREAS[kind];
    const [scale, top] = is_relative
      ? ["This run's colours are relative to the case's top tile, however weak that is", "Top tile"]
      : ["One scale for all cases", "Strong"];
    return h(
      "header",
      {},
      h("h2", {}, h("span.soft", {}, TITLES[kind]), label),
      area
        ? h("span.legend", {}, h("i.area", { style: `background: ${area.fill}; color: ${area.outline}` }), tally)
        : h("span.legend", { title: scale }, "Weak", h("i", { style: ramp }), top),
      keyed("Next tile", "T", () => this.nextTile(1)),
      keyed("Colours", "H", () => this.toggleColours(), { "aria-pressed": this.#coloured }),
    );
  }

  #thumbnails() {
    if (!this.#slides.some((slide) => slide.boxes))
      return h("p.soft", {}, "The features do not say where their tiles lie.");
    if (!this.#bestTiles.length) return h("p.soft", {}, "No tile stands out.");
    return this.#bestTiles.map((tile, rank) => {
      const slide = this.#slideOf(tile);
      const [left, top, side] = boxOf(slide, tile);
      const source = address("api/thumbnail", { slide: slide.id, left, top, side });
      const score = this.layer.percents[tile];
      return h(
        "button.tile",
        {
          "data-key": source,
          "aria-label": `Tile ${rank + 1}`,
          "aria-pressed": tile === this.#tile,
          onclick: () => this.#flyTo(tile),
        },
        slide.picture ? h("img", { src: source, alt: "" }) : `Tile ${rank + 1}`,
        this.layer.kind === "support" && h("i", { style: `width: ${score}%; background: ${heat(score)}` }),
      );
    });
  }

  #prefetch() {
    // Nothing is lost if this fails: whatever is wrong is said when that case is opened.
    if (this.#nextCase) post("prefetch", { id: this.#nextCase }).catch(() => {});
    this.#nextCase = null;
  }
}

const boxOf = ({ boxes, first_tile }, tile) => boxes.slice(3 * (tile - first_tile), 3 * (tile - first_tile + 1));

const after = (items, item, step) => items.at((Math.max(items.indexOf(item), step < 0 ? 0 : -1) + step) % items.length);
