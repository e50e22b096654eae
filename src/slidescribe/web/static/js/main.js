import { get } from "./api.js";
import { offerSuggestions } from "./controls.js";
import { byId } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { askName, showName, toast } from "./messages.js";
import { Review } from "./review.js";

const POLL_MS = 2000;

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

  const worklist = await get("worklist");
  describe(worklist);
  const review = new Review(worklist.cases);
  listenToKeys(review);
  addEventListener("beforeunload", (event) => review.editor?.isChanged && event.preventDefault());
  followRun(review, worklist.version);
}

function describe({ run, model, suggestions }) {
  document.title = `${run} · Slidescribe review`;
  byId("run").textContent = `${run}, drafted by ${model}`;
  offerSuggestions(byId("suggestions"), suggestions);
}

/** `report` may write the run again while the page is open. */
async function followRun(review, version) {
  // A run that is half written, or a server that is gone, is told of when the reviewer next does something.
  const quietly = (path) => get(path).catch(() => null);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (((await quietly("version")) ?? version) === version) continue;
    const saved = review.savedCount;
    const worklist = await quietly("worklist");
    // A list that crossed with a decision may lack it.
    if (!worklist || saved !== review.savedCount) continue;
    version = worklist.version;
    describe(worklist);
    review.relist(worklist.cases);
  }
}

start();
