// The list of models: those on this device, and those that the portal offers.
import { byId, element, fill, say } from "../cases/dom.js";
import { megabytes } from "./portal.js";
import { copies, isUsable } from "./store.js";

const CLOCK_BACK = "This device's clock was set back, so the model is paused until the portal can be reached.";
const NOTHING = {
  asking: "Asking the portal…",
  open: "No model is live yet. An admin can train one.",
  closed: "No model is on this device yet.",
  away: "No model is on this device, and the portal cannot be reached. Connect once to download one.",
};

export function showModels(library) {
  const { offers, state, progress, problems } = library;
  const held = copies();
  const rows = [...new Set([...held, ...offers].map(({ task }) => task))].sort().map((task) => {
    const [copy, offer] = [held, offers].map((list) => list.find((each) => each.task === task));
    const canFetch = offer && !offer.obstacle && (!copy || copy.ended || problems.has(task));
    return {
      task,
      title: (copy ?? offer).title,
      actions: progress.has(task) ? [] : [canFetch && "Download", copy && "Remove"].filter(Boolean),
      kept: isUsable(copy) && `Model ${copy.model}, ${megabytes(copy.size)}. Works until ${day(copy.ends)}.`,
      ended: copy?.ended ? `Removed from this device. ${copy.ended}` : copy?.isClockBack && CLOCK_BACK,
      obstacle: offer?.obstacle,
      problem: problems.get(task),
      activity: progress.get(task)?.activity,
    };
  });
  const list = byId("models");
  const focused = document.activeElement.closest("#models li")?.dataset.task;
  fill(list, rows, () => rows.map(row));
  for (const item of list.children) {
    if (progress.has(item.dataset.task)) item.querySelector("progress").value = progress.get(item.dataset.task).share;
    if (item.dataset.task === focused && !list.contains(document.activeElement)) item.focus({ preventScroll: true });
  }
  say(byId("listing"), rows.length ? "" : NOTHING[state]);
  byId("log-in").hidden = state !== "closed";
  say(byId("connection"), { open: "online", closed: "online", away: "offline" }[state]);
}

const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "long" });

function row({ task, title, actions, kept, ended, obstacle, problem, activity }) {
  const buttons = actions.map((action) => element("button", { type: "button", value: action, ariaLabel: `${action} ${title}` }, action));
  const item = element(
    "li",
    { tabIndex: -1 },
    element("strong", {}, title),
    element("span", { className: "row" }, ...buttons),
    kept && element("p", { className: "muted" }, element("span", { className: "tag good" }, "on this device"), " ", kept),
    ended && element("p", { className: "notice warning", role: "status" }, ended),
    obstacle && element("p", { className: "muted" }, obstacle),
    problem && element("p", { className: "problem", role: "alert" }, problem),
    activity && element("p", { role: "status" }, activity, element("progress", { ariaLabel: title })),
  );
  item.dataset.task = task;
  return item;
}
