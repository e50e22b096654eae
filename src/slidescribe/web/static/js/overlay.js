// The heat map, drawn over the slide in colours that H&E lacks.

import { h } from "./dom.js";

const MAX_TILES_PER_FRAME = 2500;
const BITMAP_PX = 2048;
// Where it is the cells that are looked at, the colours give way to outlines. That is between these powers, or
// between these shares of the view for one tile, which covers a slide with no scale and the close-up of a tile.
const FADE_POWERS = [6, 10];
const FADE_TILE_SHARES = [0.3, 0.4];
const STRONG_PERCENT = 50;
const STRONG_OUTLINE = "#e0b400";
const BARE_TILE = "#8d8aa3";

/** The kinds of layer in which a tile is in or out. Any other is a heat map. */
export const AREAS = {
  counted: { fill: "rgb(0 190 130 / 34%)", outline: "#00875a" },
  tissue: { fill: "rgb(0 190 130 / 12%)", outline: "#00875a" },
  fault: { fill: "rgb(255 140 0 / 40%)", outline: "#c75d00" },
};

export const heat = (percent, alpha = 1) => `hsl(${205 - 1.5 * percent} 95% 50% / ${alpha})`;
const HEAT = Array.from({ length: 101 }, (_, percent) => heat(percent, 0.55 * (percent / 100) ** 0.8));

export class Overlay {
  #canvas = h("canvas.overlay");
  #tiles = [];
  #edges = [];
  #outline = null;
  #bitmap = null;
  #bare = false;
  /** The box of the tile that was flown to. */
  marked = null;

  constructor(surface) {
    surface.append(this.#canvas);
  }

  /** `layer` is null for none. */
  set(slide, layer) {
    const boxes = slide?.boxes ?? [];
    const colourOf = (percent) => percent && (AREAS[layer.kind]?.fill ?? HEAT[percent]);
    this.#bare = !slide?.picture;
    this.#tiles = Array.from({ length: boxes.length / 3 }, (_, index) => {
      const [left, top, side] = boxes.slice(3 * index, 3 * index + 3);
      const percent = layer?.percents[slide.first_tile + index];
      return { left, top, side, percent, colour: colourOf(percent) };
    }).filter((tile) => tile.colour || this.#bare);
    this.#edges = outerEdges(this.#tiles.filter((tile) => tile.percent >= STRONG_PERCENT));
    this.#outline = AREAS[layer?.kind]?.outline;
    this.#bitmap = null;
  }

  draw(placement) {
    const canvas = this.#canvas;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, width, height);
    if (!placement) return;

    const [x, y, scale] = [placement.x, placement.y, placement.scale].map((value) => value * devicePixelRatio);
    const place = { x, y, scale };
    const inView = ({ left, top, side }) =>
      x + (left + side) * scale > 0 &&
      x + left * scale < width &&
      y + (top + side) * scale > 0 &&
      y + top * scale < height;
    const visible = this.#tiles.filter(inView);
    const tileShare = ((visible[0]?.side ?? 0) * scale) / Math.min(width, height);
    const fade = Math.min(fadeOut(placement.power ?? 0, FADE_POWERS), fadeOut(tileShare, FADE_TILE_SHARES));
    const opacity = (context.globalAlpha = this.#bare ? 1 : fade);
    if (visible.length <= MAX_TILES_PER_FRAME) this.#fill(context, visible, place);
    else {
      const { image, ratio } = (this.#bitmap ??= this.#drawnOnce());
      context.drawImage(image, x, y, (image.width * scale) / ratio, (image.height * scale) / ratio);
    }
    context.globalAlpha = this.#outline ? 1 : 1 - opacity;
    if (visible.length <= MAX_TILES_PER_FRAME) {
      stroke(context, this.#edges.filter(inView), place, this.#outline ?? STRONG_OUTLINE, 2);
    }
    context.globalAlpha = 1;
    if (this.marked) {
      const [left, top, side] = this.marked;
      stroke(context, edgesOf({ left, top, side }), place, "#1c1b29", 4);
      stroke(context, edgesOf({ left, top, side }), place, "#ffe14d", 2);
    }
  }

  #fill(context, tiles, { x, y, scale }) {
    for (const { left, top, side, colour } of tiles) {
      // Whole pixels, or the seams between tiles would show.
      const [x0, x1] = [left, left + side].map((edge) => Math.round(x + edge * scale));
      const [y0, y1] = [top, top + side].map((edge) => Math.round(y + edge * scale));
      for (const style of [this.#bare && BARE_TILE, colour].filter(Boolean)) {
        context.fillStyle = style;
        context.fillRect(x0, y0, Math.max(1, x1 - x0), Math.max(1, y1 - y0));
      }
    }
  }

  #drawnOnce() {
    const reach = this.#tiles.reduce((most, { left, top, side }) => Math.max(most, left + side, top + side), 1);
    const [image, ratio] = [new OffscreenCanvas(BITMAP_PX, BITMAP_PX), BITMAP_PX / reach];
    this.#fill(image.getContext("2d"), this.#tiles, { x: 0, y: 0, scale: ratio });
    return { image, ratio };
  }
}

const fadeOut = (value, [from, to]) => Math.min(1, Math.max(0, (to - value) / (to - from)));

function edgesOf({ left, top, side }) {
  return [
    { left, top, side, across: true },
    { left, top: top + side, side, across: true },
    { left, top, side, across: false },
    { left: left + side, top, side, across: false },
  ];
}

/** An edge that two tiles share lies inside the area. */
function outerEdges(tiles) {
  const alike = Map.groupBy(tiles.flatMap(edgesOf), ({ left, top, across }) => `${left} ${top} ${across}`);
  return [...alike.values()].filter((edges) => edges.length === 1).flat();
}

function stroke(context, edges, { x, y, scale }, strokeStyle, widthPx) {
  Object.assign(context, { strokeStyle, lineWidth: widthPx * devicePixelRatio, lineCap: "square" });
  context.beginPath();
  for (const { left, top, side, across } of edges) {
    context.moveTo(x + left * scale, y + top * scale);
    context.lineTo(x + (left + (across ? side : 0)) * scale, y + (top + (across ? 0 : side)) * scale);
  }
  context.stroke();
}
