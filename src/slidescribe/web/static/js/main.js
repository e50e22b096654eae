import { get, post } from "./api.js";
import { Browse } from "./browse.js";
import { offerSuggestions } from "./controls.js";
import { byId, show } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { askName, reviewerName, showName, toast } from "./messages.js";
import { Review } from "./review.js";
import { useWording } from "./wording.js";

const POLL_MS = 1000;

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
  const review = worklist.kind === "slides" ? new Browse(worklist) : new Review(worklist);
  listenToKeys(review, worklist.kind);
  addEventListener("beforeunload", (event) => review.editor?.isChanged && event.preventDefault());
  poll(review, worklist.version);
}

function describe({ kind, title, warning, suggestions = {} }) {
  document.title = `${title} · Slidescribe review`;
  document.body.dataset.kind = kind;
  byId("run").textContent = title;
  show(byId("banner"), warning);
  useWording(kind);
  offerSuggestions(byId("suggestions"), suggestions);
}

/** Follow colleagues' decisions, and `report` writing the run again. */
async function poll(review, version) {
  const tab = crypto.randomUUID();
  for (;;) {
    try {
      const { currentId, lastNumber } = review.worklist;
      const news = await post("poll", {
        tab,
        reviewer: reviewerName() ?? "",
        case: currentId ?? "",
        since: lastNumber,
      });
      if (news.version === version) review.follow(news);
      else {
        const worklist = await get("worklist");
        version = worklist.version;
        describe(worklist);
        review.relist(worklist);
      }
    } catch {
      // A run that is half written, or a server that is gone, is told of when the reviewer next does something.
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

start();
