import { get } from "./api.js";
import { offerSuggestions } from "./controls.js";
import { byId } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { askName, showName, toast } from "./messages.js";
import { Review } from "./review.js";

// Every action is a promise, so this is where any refusal or failure is shown.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, { failure: true });
});

async function start() {
  // The cookie holds the token now, and the address bar may be seen by others.
  history.replaceState(null, "", `/${location.hash}`);
  showName();
  byId("reviewer").onclick = askName;

  const { run, model, cases, suggestions } = await get("worklist");
  document.title = `${run} · Slidescribe review`;
  byId("run").textContent = `${run}, drafted by ${model}`;
  const review = new Review(cases);
  offerSuggestions(byId("suggestions"), suggestions);
  listenToKeys(review);
  addEventListener("beforeunload", (event) => review.editor?.isChanged && event.preventDefault());
}

start();
