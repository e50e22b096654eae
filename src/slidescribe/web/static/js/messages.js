// Toasts, questions, and the reviewer's name.

import { byId, h, show } from "./dom.js";

const TOAST_MS = 5000;
const NAME = "slidescribe-reviewer";
let fading;

/** A failure stays until it is dismissed. */
export function toast(text, { action, failure = false } = {}) {
  const dismiss = () => show(byId("toast"));
  byId("toast").className = failure ? "failure" : "";
  show(byId("toast"), h("span", {}, text), failure ? h("button", { onclick: dismiss }, "Dismiss") : action);
  clearTimeout(fading);
  if (!failure) fading = setTimeout(dismiss, TOAST_MS);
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
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null);
  });
}

export async function reviewerName() {
  return localStorage.getItem(NAME) ?? askName();
}

export async function askName() {
  const name = await ask({
    title: "Who is reviewing?",
    label: "Your name is saved with each decision.",
    confirm: "Continue",
    value: localStorage.getItem(NAME) ?? "",
    required: true,
    maxLength: 200,
  });
  if (name) localStorage.setItem(NAME, name);
  showName();
  return name;
}

export function showName() {
  byId("reviewer").textContent = localStorage.getItem(NAME) ?? "Set your name";
}
