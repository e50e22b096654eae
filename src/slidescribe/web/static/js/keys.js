// The keyboard. One table gives both the shortcuts and their help.

import { byId, h, show } from "./dom.js";
import { SAVE_KEYS } from "./review.js";
import { wording } from "./wording.js";

const TYPING_PAUSE_MS = 800;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function listenToKeys(review, kind) {
  const { evidence } = review;
  const decides = kind !== "slides";
  const deciding = [
    { keys: ["a"], does: `${wording.accept}, and go on`, act: () => review.accept() },
    { keys: ["c"], does: "Correct", typingFollows: true, act: () => review.correct() },
    {
      keys: [..."123456789"],
      shown: ["1–9"],
      does: "Correct, from an alternative",
      typingFollows: true,
      act: ({ key }) => review.useAlternative(key - 1),
    },
    { keys: ["r"], does: wording.reject, act: () => review.reject() },
    { keys: ["u"], does: "Undo a decision", act: () => review.undo() },
  ];
  const reading = [
    ...(decides ? deciding : []),
    { keys: ["n", "j"], does: "Next case", act: () => review.step(1) },
    { keys: ["p", "k"], does: "Previous case", act: () => review.step(-1) },
    { keys: ["/"], does: "Search", act: () => review.worklist.search() },
  ];
  const looking = [
    { keys: ["f"], does: "Evidence for the next finding", act: () => evidence.nextLayer() },
    {
      keys: ["t"],
      does: "Next best tile; with Shift, previous",
      act: ({ shiftKey }) => evidence.nextTile(shiftKey ? -1 : 1),
    },
    { keys: ["h"], does: "Hide or show the colours", act: () => evidence.toggleColours() },
    { keys: ["s"], does: "Next slide of the case", act: () => evidence.nextSlide() },
    {
      keys: ["+", "=", "-"],
      shown: ["+", "−"],
      does: "Zoom",
      repeats: true,
      act: ({ key }) => evidence.viewer.zoomBy(key === "-" ? 0.5 : 2),
    },
    {
      keys: Object.keys(ARROWS),
      shown: [..."←→↑↓"],
      does: "Pan",
      repeats: true,
      act: ({ key }) => evidence.viewer.pan(...ARROWS[key]),
    },
    { keys: ["0"], does: "The whole slide", act: () => evidence.viewer.fit() },
    { keys: ["?"], does: "These shortcuts", act: () => byId("keys").showModal() },
  ];
  const editing = [
    { shown: [SAVE_KEYS], does: "Save a correction, and go on" },
    { shown: ["Esc"], does: "Cancel a correction" },
  ];
  const help = ({ keys, shown = keys.map((key) => key.toUpperCase()), does }) => [
    h(
      "dt",
      {},
      shown.map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, does),
  ];
  show(byId("keys").querySelector("dl"), [...reading, ...(decides ? editing : []), ...looking].map(help));
  byId("show-keys").onclick = () => byId("keys").showModal();

  // Words that land outside an input must not act as shortcuts, so letters are ignored until the typing pauses.
  let pause;
  const ignoreTyping = () => {
    document.body.classList.add("typing");
    clearTimeout(pause);
    pause = setTimeout(() => document.body.classList.remove("typing"), TYPING_PAUSE_MS);
  };

  const actionFor = ({ key = "", ctrlKey, metaKey, altKey, shiftKey, repeat, target }) => {
    // A key that is held down must not answer a refusal that asks for a second look.
    if (review.editor && key === "Enter" && (ctrlKey || metaKey)) return () => repeat || review.save();
    if (review.editor && key === "Escape") return () => review.cancel();
    if (ctrlKey || metaKey || altKey || target.matches("input, textarea, select")) return null;
    const isCharacter = key.length === 1;
    const pressed = isCharacter ? key.toLowerCase() : key;
    const shortcut = [...(review.editor ? [] : reading), ...looking].find(({ keys }) => keys.includes(pressed));
    const startsAWord = /\p{L}/u.test(key) && (!shortcut || (shiftKey && pressed === "a"));
    if (isCharacter && (startsAWord || document.body.matches(".typing"))) return ignoreTyping;
    // A key that is held down must not accept one case after another.
    if (!shortcut || (repeat && !shortcut.repeats)) return null;
    return (event) => {
      shortcut.act(event);
      if (shortcut.typingFollows && !review.editor) ignoreTyping();
    };
  };
  document.addEventListener("keydown", (event) => {
    const act = !document.querySelector("dialog[open]") && actionFor(event);
    if (!act) return;
    event.preventDefault();
    act(event);
  });
}
