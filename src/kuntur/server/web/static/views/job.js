// One job, with the buttons that act on it.

import { actionButtons, applyEdits, button } from "../actions.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { address, jobsAddress, link } from "../links.js";
import { story } from "../story.js";

export async function jobView({ subject }) {
  const sheet = await call("page/job", { job: subject });
  const { job, state, timeline } = sheet.explanation;
  const read = async (stream) => [stream, await call("page/output", { job, stream })];
  const outputs = Object.fromEntries(await Promise.all(sheet.streams.map(read)));
  const [batch] = job.split(".");
  const machine = timeline.findLast((moment) => moment.machine)?.machine;
  const links = [
    sheet.workflow && link(address("workflow", sheet.workflow), `Workflow ${sheet.workflow}`),
    sheet.batch_size > 1 && link(jobsAddress({ batch }), `Batch ${batch}`),
    machine && link(address("machine", machine), machine),
  ];
  const isHeld = state === "held";
  const controls = sheet.handle && {
    actions: actionButtons(sheet.handle, { canHold: !isHeld, canRelease: isHeld }),
    apply: (suggestion) => applyButtons(sheet, suggestion),
  };
  return { title: `Job ${job}`, body: story(sheet, outputs, { links, ...controls }) };
}

function applyButtons({ handle, alike, explanation }, { edits, command }) {
  if (!command || !Object.keys(edits).length) return null;
  const apply = (selection) => () =>
    applyEdits(selection, edits, { release: explanation.state === "held" });
  return h(
    "span",
    { class: "tools", "data-key": command },
    alike && button("Apply to all like it", apply(alike)),
    button("Apply", apply({ ids: [handle] }), "primary"),
  );
}
