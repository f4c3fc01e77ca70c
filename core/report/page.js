// Lays out the page.

function showHeading() {
  const kinds = ["env.builtin", "env.gymnasium", "env.factory", "env.plugin"];
  const tasks = groups.flatMap((group) => kinds.flatMap((kind) => group.settings.get(kind) ?? []));
  const parts = [[...new Set(tasks)].map((task) => task.replace(/^"(.*)"$/, "$1")).join(", ")];
  const [{ status, seed, reached, target }] = runs;
  if (runs.length > 1) {
    parts.push(groups.length > 1 ? plural(groups.length, "combination") : "one combination");
  } else {
    parts.push(`seed ${seed}`);
    if (status?.backend) parts.push(`${status.backend} backend`);
    if (status?.threads) parts.push(plural(status.threads, "thread"));
    if (status?.workers > 1) parts.push(plural(status.workers, "worker"));
    const missed = status?.state === "succeeded" && target !== null;
    byId("state").textContent = reached ? "reached its target" : missed ? "missed its target" : status?.state ?? "";
    const good = reached || (status?.state === "succeeded" && !missed);
    byId("state").className = good ? "good" : status?.state === "failed" ? "bad" : "";
  }
  byId("subtitle").textContent = parts.join(" · ");
}

function showRun({ last, target, status }) {
  const tile = (title, value, remark) =>
    html("div", { class: "card" }, note(title), html("b", {}, value), note(remark));
  if (status?.error) byId("summary").append(html("pre", { class: "card error" }, status.error));
  byId("summary").append(html("div", { class: "tiles" },
    tile("Mean return", shown(amount, last.mean_return), target === null ? "at the end" : `target ${amount(target)}`),
    tile("Steps", shown(whole, last.steps), shown((n) => plural(n, "update"), last.updates)),
    tile("Training time", shown(duration, last.seconds), shown((n) => plural(n, "episode"), last.episodes)),
    tile("Speed", shown(brief, speedOf(last)), "steps per second")));
}

function showSettings() {
  const sections = new Map();
  for (const [path, value] of common) {
    if (path === "seed" && runs.some((run) => run.seed !== value)) continue;
    const [, section = "job", key] = path.match(/^(?:([^.]+)\.)?(.*)$/s);
    if (!sections.has(section)) sections.set(section, html("dl", {}, html("h3", {}, section)));
    sections.get(section).append(html("div", {}, html("dt", {}, key), html("dd", {}, value)));
  }
  byId("details").append(card(runs.length > 1 ? "Settings in common" : "Settings",
    html("div", { class: "settings" }, [...sections.values()])));
}

function showProvenance({ bit_exact, inexact_reason, recoveries, parameters_sha256 }) {
  const crashes = recoveries ? ` The run went back to a checkpoint ${plural(recoveries, "time")}.` : "";
  const exact = "Bit-exact: this job gives the same parameters again on the same build and kind of CPU.";
  byId("details").append(card("Reproducibility",
    html("p", {}, bit_exact ? exact : `Not bit-exact: ${inexact_reason}.`, crashes),
    html("p", { class: "note wrap" }, "SHA-256 of the parameters: ", html("code", {}, parameters_sha256))));
}

showHeading();
if (runs.length > 1) {
  showRanking(groupButton);
  if (scored.length > 1) showEffects();
  showRuns();
} else {
  showRun(runs[0]);
}
showSettings();
if (runs.length === 1 && runs[0].status?.parameters_sha256) showProvenance(runs[0].status);
showCharts();
