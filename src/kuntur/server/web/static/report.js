// Draws the file that `kuntur why --html` writes.

import { update } from "./dom.js";
import { quiet } from "./parts.js";
import { story } from "./story.js";

const saved = JSON.parse(document.getElementById("data").textContent);
const source = saved.sheet.now
  ? `as it stood at ${new Date(saved.sheet.now * 1000).toLocaleString()}`
  : "from the evidence of an HTCondor pool";

update(
  document.querySelector("main"),
  story(saved.sheet, saved.outputs),
  quiet(`Written by kuntur why, ${source}.`),
);
