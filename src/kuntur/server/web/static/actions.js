// Buttons that change jobs, and say what came of it.

import { change } from "./api.js";
import { h, visible } from "./dom.js";
import { capital, count } from "./words.js";

const PAST = { hold: "Held", release: "Released", rm: "Removed" };
const NOTICE_MS = 6000;

let fading;

function tell(text) {
  const notice = document.getElementById("notice");
  notice.textContent = visible(text);
  clearTimeout(fading);
  fading = setTimeout(() => (notice.textContent = ""), NOTICE_MS);
}

function outcome(verb, { done, done_jobs, skipped_jobs: [skipped] }) {
  if (done)
    return `${verb} ${done === 1 && done_jobs[0] ? `job ${done_jobs[0]}` : count(done, "job")}.`;
  if (skipped?.refusal === "denied") return `Job ${skipped.job} belongs to another user.`;
  return `Nothing was ${verb.toLowerCase()}: job ${skipped?.job ?? ""} is ${skipped?.state || "not in the queue"}.`;
}

/** `work` gives the sentence to show, if any. */
export function button(label, work, kind) {
  async function onclick() {
    try {
      tell((await work()) ?? "");
    } catch (error) {
      tell(`${capital(error.message)}. ${capital(error.fix ?? "")}`);
    }
    dispatchEvent(new Event("changed"));
  }
  // With a key, a button never turns into another under the reader's finger.
  return h("button", { type: "button", class: kind, "data-key": label, onclick }, label);
}

const send = (action, selection) => change("act", { action, selection, command: "kuntur web" });

/** `id` is a job or a batch. */
export function actionButtons(id, { canHold, canRelease }) {
  const act = async (action) => outcome(PAST[action], await send(action, { ids: [id] }));
  const what = id.includes(".") ? `job ${id}` : `all the jobs of batch ${id}`;
  return [
    canHold && button("Hold", () => act("hold")),
    canRelease && button("Release", () => act("release")),
    button("Remove", () => (confirm(`Remove ${what}?`) ? act("rm") : null), "danger"),
  ];
}

export async function applyEdits(selection, edits, { release }) {
  const edited = await change("page/edit", { selection, edits });
  if (release && edited.done) await send("release", selection);
  return outcome(release ? "Edited and released" : "Edited", edited);
}
