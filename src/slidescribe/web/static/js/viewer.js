// The slide in OpenSeadragon, with its scale bar and powers. Positions are level-0 pixels.

import { address } from "./api.js";
import { byId, h, show } from "./dom.js";

const POWERS = [2, 5, 10, 20, 40];
const MPP_AT_1X = 10;
const LONGEST_BAR_PX = 130;
const TILES_ACROSS_A_CLOSE_UP = 2.2;
const PAN_SHARE = 0.3;

const tileAddress = (slide, downsample, column, row) => address("api/tile", { slide: slide.id, downsample, column, row });

export class Viewer {
  #slide = null;
  #osd = OpenSeadragon({
    element: byId("viewer"),
    // It works alike on a remote desktop with no graphics card.
    drawer: "canvas",
    showNavigationControl: false,
    keyboardNavEnabled: false,
    showNavigator: true,
    navigatorPosition: "TOP_RIGHT",
    navigatorSizeRatio: 0.17,
    navigatorAutoFade: false,
    navigatorBackground: "#fff",
    navigatorOpacity: 1,
    navigatorDisplayRegionColor: "#5b47c9",
    gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    animationTime: 0.45,
    zoomPerScroll: 1.35,
    maxZoomPixelRatio: 4 * devicePixelRatio,
    minZoomImageRatio: 0.5,
    viewportMargins: { left: 16, right: 16, top: 16, bottom: 16 },
    immediateRender: true,
    maxTilesPerFrame: 4,
    imageLoaderLimit: 4,
    maxImageCacheCount: 800,
  });

  /** `onmove` is called whenever the picture is drawn, and `onsettle` when all of the view has come. */
  constructor({ onmove, onsettle }) {
    const moved = () => {
      this.#drawScale();
      onmove();
    };
    this.#osd.addHandler("open", moved);
    this.#osd.addHandler("update-viewport", moved);
    this.#osd.addHandler("fully-loaded-change", ({ fullyLoaded }) => {
      byId("view").setAttribute("aria-busy", !fullyLoaded);
      if (fullyLoaded) onsettle();
    });
    // A hole must not pass for empty glass.
    this.#osd.addHandler("tile-load-failed", () => {
      show(byId("no-picture"), "Part of the slide could not be loaded. Open the case again.");
    });
  }

  get surface() {
    return this.#osd.canvas;
  }

  /** Without a picture, a slide whose tiles have places still gets a frame to draw them in. */
  open(slide) {
    this.#slide = slide;
    this.#osd.close();
    byId("view").dataset.shows = slide?.picture ? "picture" : slide?.boxes ? "tiles" : "nothing";
    byId("view").setAttribute("aria-busy", Boolean(slide?.picture));
    show(byId("no-picture"), slide?.why_not);
    if (slide?.picture) this.#osd.open(pictureSource(slide));
    else if (slide?.boxes) this.#osd.open(emptySource(slide.boxes));
  }

  /** Where level-0 pixels lie on the surface: screen = offset + scale × pixel. Null while nothing is open. */
  get placement() {
    const image = this.#osd.world.getItemAt(0);
    if (!image) return null;
    const { x, y } = image.imageToViewerElementCoordinates(new OpenSeadragon.Point(0, 0));
    return { x, y, scale: image.viewportToImageZoom(this.#osd.viewport.getZoom(true)) };
  }

  flyTo([left, top, side]) {
    const fly = () => {
      const margin = (side * (TILES_ACROSS_A_CLOSE_UP - 1)) / 2;
      const around = new OpenSeadragon.Rect(left - margin, top - margin, side + 2 * margin, side + 2 * margin);
      this.#osd.viewport.fitBounds(this.#osd.world.getItemAt(0).imageToViewportRectangle(around));
    };
    if (this.placement) fly();
    else this.#osd.addOnceHandler("open", fly);
  }

  fit() {
    this.#osd.viewport.goHome();
  }

  zoomBy(factor) {
    this.#osd.viewport.zoomBy(factor).applyConstraints();
  }

  pan(across, down) {
    const { width, height } = this.#osd.viewport.getBounds();
    const step = new OpenSeadragon.Point(across * width * PAN_SHARE, down * height * PAN_SHARE);
    this.#osd.viewport.panBy(step).applyConstraints();
  }

  #drawScale() {
    const mpp = this.#slide?.picture?.mpp;
    const screenMpp = mpp / this.placement?.scale;
    const fit = h("button", { onclick: () => this.fit(), title: "The whole slide (0)" }, "Fit");
    if (!screenMpp) {
      show(byId("powers"), fit);
      return show(byId("scale"), h("span", { title: "Start the review with --mpp for a scale bar." }, "Scale unknown"));
    }
    const power = MPP_AT_1X / screenMpp;
    const button = (wanted) => {
      const zoom = () => this.#osd.viewport.imageToViewportZoom((mpp * wanted) / MPP_AT_1X);
      const onclick = () => this.#osd.viewport.zoomTo(zoom()).applyConstraints();
      return h("button", { onclick, "aria-pressed": Math.abs(power / wanted - 1) < 0.03 }, `${wanted}×`);
    };
    show(byId("powers"), fit, POWERS.map(button));

    const longest = LONGEST_BAR_PX * screenMpp;
    const decade = 10 ** Math.floor(Math.log10(longest));
    const length = [5, 2, 1].map((digit) => digit * decade).find((round) => round <= longest);
    show(
      byId("scale"),
      h("i", { style: `width: ${length / screenMpp}px` }),
      h("b", {}, length >= 1000 ? `${length / 1000} mm` : `${length} µm`),
      h("span", {}, `${power.toFixed(power < 9.95 ? 1 : 0)}×`),
    );
  }
}

/** Have the server read a slide at low power before it is opened, one tile at a time so that it stays responsive. */
export async function warm(slide, signal) {
  const { width, height, tile_px, coarsest } = slide.picture;
  for (let row = 0; row * tile_px * coarsest < height; row++) {
    for (let column = 0; column * tile_px * coarsest < width; column++) {
      await (await fetch(tileAddress(slide, coarsest, column, row), { signal })).blob();
    }
  }
}

function pictureSource(slide) {
  const { width, height, tile_px, coarsest } = slide.picture;
  const maxLevel = Math.log2(coarsest);
  const getTileUrl = (level, column, row) => tileAddress(slide, 2 ** (maxLevel - level), column, row);
  return { width, height, tileSize: tile_px, minLevel: 0, maxLevel, getTileUrl };
}

function emptySource(boxes) {
  let [width, height] = [1, 1];
  for (let at = 0; at < boxes.length; at += 3) {
    width = Math.max(width, boxes[at] + boxes[at + 2]);
    height = Math.max(height, boxes[at + 1] + boxes[at + 2]);
  }
  const tileSize = Math.max(width, height);
  return { width, height, tileSize, minLevel: 0, maxLevel: 0, getTileUrl: () => "", tileExists: () => false };
}
