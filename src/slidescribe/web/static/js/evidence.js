// The middle of the page: a case's slides, one layer of evidence over them, and that layer's best tiles.

import { address, post } from "./api.js";
import { byId, h, keyed, show } from "./dom.js";
import { heat, Overlay } from "./overlay.js";
import { Viewer } from "./viewer.js";

export class EvidenceView {
  viewer = new Viewer({ onmove: () => this.#redraw(), onsettle: () => this.#prefetch() });
  layers = [];
  layer = null;
  #overlay = new Overlay(this.viewer.surface);
  #slides = [];
  #slide = null;
  #tile = null;
  #coloured = true;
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
    this.#openSlide(this.#slideOf(this.layer?.best[0]) ?? slides[0]);
    this.#onlayer();
  }

  layerNamed(kind, name) {
    return this.layers.find((layer) => layer.kind === kind && layer.name === name);
  }

  /** Goes to the slide that has the most of the layer, unless the open one has some. */
  choose(layer) {
    this.layer = layer;
    this.#tile = null;
    this.#coloured = true;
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
    this.#coloured = !this.#coloured;
    this.#refresh();
  }

  get #bestTiles() {
    return this.layer?.best.filter((tile) => this.#slideOf(tile)) ?? [];
  }

  #strongTiles(slide, layer = this.layer) {
    return layer?.strong_tiles[this.#slides.indexOf(slide)] ?? 0;
  }

  /** A slide is marked as positive by the case's main finding, and its number counts tiles of the open layer. */
  #tab(slide) {
    const [main] = this.layers;
    const isPositive = main?.is_neoplasm && this.#strongTiles(slide, main) > 0;
    const mark = { role: "img", "aria-label": "Positive", title: `Has strong evidence for ${main?.name}` };
    const count = this.#strongTiles(slide);
    return h(
      "button",
      { "aria-pressed": slide === this.#slide, onclick: () => this.#openSlide(slide) },
      isPositive && h("i.dot", { ...mark, "data-priority": main.is_cancer ? "cancer" : "uncertain" }),
      h("span", {}, slide.id),
      count && h("small", {}, `${count.toLocaleString()} ${count === 1 ? "tile" : "tiles"}`),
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
    const none = this.#slide && h("p.none", {}, "The model points to no tiles in this case.");
    show(byId("evidence"), this.layer ? [this.#heading(), h("div.tiles", {}, this.#thumbnails())] : none);
  }

  #redraw() {
    this.#overlay.draw(this.viewer.placement);
  }

  #heading() {
    const { kind, label, tally } = this.layer;
    const ramp = `background: linear-gradient(to right in hsl, ${heat(0, 0.15)}, ${heat(100)})`;
    return h(
      "header",
      {},
      h("h2", {}, h("span.soft", {}, kind === "counted" ? "Counted in " : "Evidence for "), label),
      kind === "counted"
        ? h("span.legend", {}, h("i.counted"), tally)
        : h("span.legend", {}, "Weak", h("i", { style: ramp }), "Strong"),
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
