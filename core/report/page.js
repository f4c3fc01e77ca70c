// Lays out the page from the runs that report.cc wrote into it.

const byId = (id) => document.getElementById(id);
const runs = JSON.parse(byId("runs").textContent);
for (const run of runs) run.settings = new Map(run.settings);

// The further columns, as "ppo/kl".
const figures = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))].filter((name) => name.includes("/"));
for (const run of runs) for (const name of figures) run.curves[name] ??= [];

const REMARKS = { evaluation: "On the same episodes each time", env: "Over the last 100 episodes" };
const figureCard = (name) => [name, name, isScore(name) ? REMARKS[name.split("/")[0]] : "The mean since the point before"];
const isScore = (name) => Object.hasOwn(REMARKS, name.split("/")[0]);
const SPIKY = ["td_error", "gradient_norm"];
const DIAGNOSTICS = [
  ...figures.filter(isScore).map(figureCard),
  ["mean_episode_length", "Episode length", "Steps, over the last 100 episodes"],
  ["entropy", "Entropy", "How undecided the policy is, in nats"],
  ["td_error", "TD error", "The critic's mean surprise"],
  ["gradient_norm", "Gradient norm", "Before clipping"],
  ["trace_norm", "Trace norm", "Of the traces carried between rollouts"],
  ["speed", "Speed", "Steps per second"],
  ...figures.filter((name) => !isScore(name)).map(figureCard),
];

const shown = (format, value) => (Number.isFinite(value) ? format(value) : "–");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const speedOf = ({ steps, seconds }) => (seconds > 0 ? steps / seconds : null);
const note = (text) => html("p", { class: "note" }, text);
const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), ...children);

function table(head, rows, kind = "") {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const body = rows.map((cells) => row("td", cells));
  return html("div", { class: "scroll" }, html("table", { class: kind }, row("th", head), body));
}

// Each point's speed, over the last fiftieth of the points.
function speeds({ steps, seconds }) {
  return steps.map((_, i) => {
    const from = i - Math.ceil(steps.length / 50);
    return speedOf({ steps: steps[i] - (steps[from] ?? 0), seconds: seconds[i] - (seconds[from] ?? 0) });
  });
}

// The settings in which the runs differ, but for the seed.
const paths = [...new Set(runs.flatMap((run) => [...run.settings.keys()]))];
const varies = (path) => runs.some((run) => run.settings.get(path) !== runs[0].settings.get(path));
const differences = paths.filter((path) => path !== "seed" && varies(path));

// Runs that differ only in their seed are one group. It is called by its name, and by the settings
// that tell it from other groups of that name.
function groupRuns() {
  const found = new Map();
  for (const run of runs) {
    const key = JSON.stringify(differences.map((path) => run.settings.get(path)));
    if (!found.has(key)) found.set(key, { name: run.name, settings: run.settings, runs: [] });
    found.get(key).runs.push(run);
  }
  const all = [...found.values()];
  return all.map((group, index) => {
    const rivals = all.filter((other) => other.name === group.name);
    const telling = differences
      .filter((path) => rivals.some((other) => other.settings.get(path) !== group.settings.get(path)))
      .filter((path) => group.settings.has(path))
      .map((path) => `${path.slice(path.indexOf(".") + 1)} ${group.settings.get(path)}`);
    const words = [...(rivals.length === all.length && telling.length ? [] : [group.name]), ...telling];
    const label = words.join(", ");
    return {
      ...group,
      label: label.length > 80 ? `${label.slice(0, 70)}… (${index + 1})` : label,
      color: index < 8 ? `var(--c${index})` : `hsl(${(index * 137.5) % 360} 55% 50%)`,
    };
  });
}
const groups = groupRuns();
const tagged = (group, text = group.label) => [swatch(group.color), text];

function showHeading() {
  const kinds = ["env.builtin", "env.gymnasium", "env.factory", "env.plugin"];
  const tasks = runs.flatMap((run) => kinds.flatMap((kind) => run.settings.get(kind) ?? []));
  const parts = [[...new Set(tasks)].map((task) => task.replace(/^"(.*)"$/, "$1")).join(", ")];
  const [{ status, settings, reached, target }] = runs;
  if (runs.length > 1) {
    parts.push(groups.length > 1 ? plural(groups.length, "configuration") : "one configuration");
  } else {
    parts.push(`seed ${settings.get("seed")}`);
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

function showComparison() {
  const spread = (format, group, measure) => {
    const values = group.runs.map(measure).filter(Number.isFinite);
    const range = ` ${format(least(values))} to ${format(most(values))}`;
    const differ = values.length > 1 && format(least(values)) !== format(most(values));
    return [shown(format, median(values)), differ ? html("div", { class: "note" }, range) : null];
  };
  const reached = ({ runs: own }) =>
    own[0].target === null ? "–" : `${own.filter((run) => run.reached).length} of ${own.length}`;
  byId("groups").append(card("Results",
    note("Where the runs ended: the median, and below it the range."),
    table(["Configuration", "Runs", "Reached target", "Mean return", "Steps", "Time"],
      groups.map((group) => [
        tagged(group), whole(group.runs.length), reached(group),
        spread(amount, group, (run) => run.last.mean_return),
        spread(whole, group, (run) => run.last.steps),
        spread(duration, group, (run) => run.last.seconds)]))));

  if (differences.length) {
    byId("details").append(card("What differs", table(["Setting", ...groups.map((group) => tagged(group))],
      differences.map((path) => [path, ...groups.map((group) => group.settings.get(path) ?? "–")]), "words")));
  }
  byId("details").append(card("Runs", table(["Folder", "Seed", "Mean return", "Steps", "Time", "Steps/s"],
    groups.flatMap((group) => group.runs.map(({ label, settings, last, reached }) => [
      tagged(group, label), settings.get("seed"),
      html("span", { class: reached ? "good" : "" }, reached ? "✓ " : "", shown(amount, last.mean_return)),
      shown(whole, last.steps), shown(duration, last.seconds), shown(brief, speedOf(last))])))));
}

function showSettings() {
  const sections = new Map();
  for (const [path, value] of runs[0].settings) {
    if (varies(path)) continue;
    const [, section = "job", key] = path.match(/^(?:([^.]+)\.)?(.*)$/s);
    if (!sections.has(section)) sections.set(section, html("dl", {}, html("h3", {}, section)));
    sections.get(section).append(html("div", {}, html("dt", {}, key), html("dd", {}, value)));
  }
  byId("details").append(card(runs.length > 1 ? "Settings in common" : "Settings",
    html("div", { class: "settings" }, [...sections.values()])));
}

function showProvenance({ bit_exact, inexact_reason, recoveries, parameters_sha256 }) {
  const crashes = recoveries ? ` The run went back to a checkpoint ${plural(recoveries, "time")}.` : "";
  const exact = "Bit-exact: this job gives the same parameters again on the same build and kind of processor.";
  byId("details").append(card("Reproducibility",
    html("p", {}, bit_exact ? exact : `Not bit-exact: ${inexact_reason}.`, crashes),
    html("p", { class: "note wrap" }, "SHA-256 of the parameters: ", html("code", {}, parameters_sha256))));
}

function axisOf(column) {
  const end = most(runs.flatMap((run) => run.curves[column])) || 1;
  if (column === "steps") return { end, unit: 1, tick: brief, describe: (x) => plural(Math.round(x), "step") };
  const unit = timeUnit(end);
  return { end, unit: unit[0], tick: (x) => duration(x, unit), describe: (x) => duration(x) };
}

function showCharts() {
  let across = "steps";
  const hidden = new Set();
  const charts = [];
  const addChart = (column, title, options) => {
    charts.push({ column, title, box: html("div", { class: "chart" }), ...options });
    return charts.at(-1).box;
  };
  const lineOf = ({ curves }, column) =>
    curves[column].map((y, i) => [curves[across][i], y]).filter((point) => !point.includes(null));
  const draw = () => {
    const axis = axisOf(across);
    const markers = charts.map((chart) => drawChart(chart.box, {
      ...chart,
      axis,
      series: groups.filter((group) => !hidden.has(group))
        .map((group) => ({ ...group, lines: group.runs.map((run) => lineOf(run, chart.column)) })),
      onPoint: (x) => markers.forEach((mark) => mark(x)),
    }));
    for (const [button, pressed] of buttons) button.setAttribute("aria-pressed", pressed());
  };
  const buttons = [];
  const button = (content, pressed, act) => {
    const element = html("button", {}, content);
    element.onclick = () => { act(); draw(); };
    buttons.push([element, pressed]);
    return element;
  };
  const axisButton = (text, column) => button(text, () => across === column, () => { across = column; });
  const groupButton = (group) =>
    button(tagged(group), () => !hidden.has(group), () => hidden.delete(group) || hidden.add(group));

  const target = runs.every((run) => run.target === runs[0].target) ? runs[0].target : null;
  const seeds = " Thick lines are medians over seeds, in which a run that has ended keeps its last return.";
  byId("return").append(
    html("div", { class: "bar" },
      html("div", {}, html("h2", {}, "Mean return"),
        note(`Of the last 100 training episodes.${groups.length < runs.length ? seeds : ""}`)),
      html("div", { class: "switch" }, axisButton("Steps", "steps"), axisButton("Time", "seconds"))),
    addChart("mean_return", "Mean return", { height: 340, target, main: true }));
  if (groups.length > 1) byId("return").append(html("div", { class: "legend" }, groups.map(groupButton)));
  for (const run of runs) run.curves.speed = speeds(run.curves);
  for (const [column, title, remark] of DIAGNOSTICS) {
    if (!isScore(column) && !runs.some((run) => run.curves[column].some(Boolean))) continue;
    const options = { height: 160, target: null, spiky: SPIKY.includes(column) };
    byId("diagnostics").append(card(title, note(remark), addChart(column, title, options)));
  }
  draw();
  addEventListener("resize", draw);
}

showHeading();
if (runs.length > 1) showComparison(); else showRun(runs[0]);
showSettings();
if (runs.length === 1 && runs[0].status?.parameters_sha256) showProvenance(runs[0].status);
showCharts();
