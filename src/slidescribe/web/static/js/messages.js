// Toasts, questions, and the reviewer's name.

import { byId, h, show } from "./dom.js";

const TOAST_MS = 5000;
const NAME = "slidescribe-reviewer";
let fading;

export const dismissToast = () => show(byId("toast"));

/** A failure stays until it is dismissed. */
export function toast(text, { action, failure = false } = {}) {
  byId("toast").className = failure ? "failure" : "";
  show(byId("toast"), h("span", {}, text), failure ? h("button", { onclick: dismissToast }, "Dismiss") : action);
  clearTimeout(fading);
  if (!failure) fading = setTimeout(dismissToast, TOAST_MS);
}

/** Resolves to the answer, or to null if the question was cancelled. */
export function ask({ title, label, confirm, value = "", required = false, maxLength }) {
  const dialog = byId("question");
  const input = Object.assign(dialog.querySelector("input"), { value, required, maxLength, pattern: ".*\\S.*" });
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("span").textContent = label;
  dialog.querySelector(".primary").textContent = confirm;
  dialog.querySelector("[type=button]").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null);
  });
}

/** The name belongs to this tab, since two people may share a browser. Null until it is given. */
export const reviewerName = () => sessionStorage.getItem(NAME);

export async function askName() {
  const name = await ask({
    title: "Who is reviewing?",
    label: "Your name is saved with each decision in this tab.",
    confirm: "Continue",
    value: reviewerName() ?? localStorage.getItem(NAME) ?? "",
    required: true,
    maxLength: 200,
  });
  // The browser's copy is only a suggestion for the next tab.
  if (name) for (const storage of [sessionStorage, localStorage]) storage.setItem(NAME, name);
  showName();
  return name;
}

export function showName() {
  byId("reviewer").textContent = reviewerName() ?? "Set your name";
}
