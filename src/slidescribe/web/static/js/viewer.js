// The slide in OpenSeadragon, with its scale bar and powers. Positions are level-0 pixels.

import { address } from "./api.js";
import { byId, h, show } from "./dom.js";

const POWERS = [2, 5, 10, 20, 40];
const MPP_AT_1X = 10;
const LONGEST_BAR_PX = 130;
const TILES_ACROSS_A_CLOSE_UP = 2.2;
const PAN_SHARE = 0.3;
// More would only queue, in front of the tiles of wherever the reviewer goes next.
const TILES_AT_ONCE = 3;
// OpenSeadragon gives up for good after 30 s, which one low-power tile of a slide with no pyramid may need.
const TILE_TIMEOUT_MS = 600_000;

export class Viewer {
  #slide = null;
  #drawnAt = null;
  #willBeWhole = true;
  #osd = OpenSeadragon({
    element: byId("viewer"),
    // It works alike on a remote desktop with no graphics card.
    drawer: "canvas",
    showNavigationControl: false,
    keyboardNavEnabled: false,
    showNavigator: true,
    navigatorPosition: "TOP_RIGHT",
    navigatorSizeRatio: 0.18,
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
    // Enough to keep the server busy between two frames. OpenSeadragon empties its queue at each.
    maxTilesPerFrame: 24,
    imageLoaderLimit: TILES_AT_ONCE,
    timeout: TILE_TIMEOUT_MS,
    maxImageCacheCount: 800,
  });

  /** `onmove` is called whenever the picture has moved, and `onsettle` when all of the view has come. */
  constructor({ onmove, onsettle }) {
    Object.assign(this.#osd.navigator.imageLoader, { jobLimit: 1, timeout: TILE_TIMEOUT_MS });
    const moved = () => {
      // Each tile that arrives makes a frame too, in which nothing has moved.
      const now = JSON.stringify([this.placement, this.#osd.viewport.getContainerSize()]);
      if (now === this.#drawnAt) return;
      this.#drawnAt = now;
      this.#drawScale();
      // With the whole slide in view, the navigator could only hide tissue.
      byId("view").classList.toggle("whole", this.#holdsWholeSlide(true));
      onmove();
    };
    this.#osd.addHandler("open", moved);
    this.#osd.addHandler("update-viewport", moved);
    // A slide that was whole stays so when the window changes, or the tabs of a case's slides take room.
    // The view that it is heading for counts, since the new size is noticed a frame late.
    for (const move of ["zoom", "pan"])
      this.#osd.addHandler(move, () => (this.#willBeWhole = this.#holdsWholeSlide(false)));
    this.#osd.addHandler("resize", () => {
      if (this.#willBeWhole) queueMicrotask(() => this.#osd.viewport.goHome(true));
    });
    // The viewer's own event of this name misses the first load of each slide but the first.
    this.#osd.world.addHandler("add-item", ({ item }) => {
      item.addHandler("fully-loaded-change", ({ fullyLoaded }) => {
        if (item !== this.#osd.world.getItemAt(0)) return;
        byId("view").setAttribute("aria-busy", !fullyLoaded);
        if (fullyLoaded) this.showOpening(false);
        if (fullyLoaded) onsettle();
      });
    });
    // A hole must not pass for empty glass.
    this.#osd.addHandler("tile-load-failed", ({ tiledImage }) => {
      if (tiledImage !== this.#osd.world.getItemAt(0)) return;
      this.showOpening(false);
      show(byId("no-picture"), "Part of the slide could not be loaded. Open the case again.");
    });
  }

  get surface() {
    return this.#osd.canvas;
  }

  showOpening(isOpening = true) {
    byId("opening").hidden = !isOpening;
  }

  /** Without a picture, a slide whose tiles have places still gets a frame to draw them in. */
  open(slide) {
    this.#slide = slide;
    this.#drawnAt = null;
    this.#osd.close();
    byId("view").dataset.shows = slide?.picture ? "picture" : slide?.boxes ? "tiles" : "nothing";
    byId("view").setAttribute("aria-busy", Boolean(slide?.picture));
    this.showOpening(Boolean(slide?.picture));
    show(byId("no-picture"), slide?.error);
    if (slide?.picture) this.#osd.open(pictureSource(slide));
    else if (slide?.boxes) this.#osd.open(emptySource(slide.boxes));
  }

  /** Where level-0 pixels lie on the surface: screen = offset + scale × pixel. Null while nothing is open. */
  get placement() {
    const image = this.#osd.world.getItemAt(0);
    if (!image) return null;
    const { x, y } = image.imageToViewerElementCoordinates(new OpenSeadragon.Point(0, 0));
    const scale = image.viewportToImageZoom(this.#osd.viewport.getZoom(true));
    const mpp = this.#slide?.picture?.mpp;
    return { x, y, scale, power: mpp ? (MPP_AT_1X * scale) / mpp : null };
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

  /** Of the view as it is now, or else as it will be when it has stopped moving. */
  #holdsWholeSlide(now) {
    const [view, slide] = [this.#osd.viewport.getBoundsWithMargins(now), this.#osd.world.getHomeBounds()];
    return view.containsPoint(slide.getTopLeft()) && view.containsPoint(slide.getBottomRight());
  }

  #drawScale() {
    const mpp = this.#slide?.picture?.mpp;
    const screenMpp = mpp / this.placement?.scale;
    const fit = h("button", { onclick: () => this.fit(), title: "The whole slide (0)" }, "Fit");
    if (!screenMpp) {
      show(byId("powers"), fit);
      return show(byId("scale"), h("span", { title: "Start the review with --mpp for a scale bar." }, "Scale unknown"));
    }
    const { power } = this.placement;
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

function pictureSource(slide) {
  const { width, height, tile_px, coarsest } = slide.picture;
  const maxLevel = Math.log2(coarsest);
  const getTileUrl = (level, column, row) =>
    address("api/tile", { slide: slide.id, downsample: 2 ** (maxLevel - level), column, row });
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
