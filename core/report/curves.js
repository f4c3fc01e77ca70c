// The charts, which share their axis, their zoom and their choice of groups.

const drawn = runs.filter((run) => run.curves);
// The further columns, as "ppo/kl".
const figures = [...new Set(drawn.flatMap((run) => Object.keys(run.curves)))].filter((name) => name.includes("/"));
for (const run of drawn) for (const name of figures) run.curves[name] ??= [];

const REMARKS = { evaluation: "On the same episodes each time", env: "Over the last 100 episodes",
  opponents: "In training's games against fixed opponents" };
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

// Each point's speed, over the last fiftieth of the points.
function speeds({ steps, seconds }) {
  return steps.map((_, i) => {
    const from = i - Math.ceil(steps.length / 50);
    return speedOf({ steps: steps[i] - (steps[from] ?? 0), seconds: seconds[i] - (seconds[from] ?? 0) });
  });
}

// Over `zoom`, which is [from, to], or else over the whole of these runs.
function axisOf(column, some, zoom) {
  const [from, to] = zoom ?? [0, Math.max(0, most(some.map((run) => most(run.curves[column])))) || 1];
  if (column === "steps") return { from, to, unit: 1, tick: brief, describe: (x) => plural(Math.round(x), "step") };
  const unit = timeUnit(to);
  return { from, to, unit: unit[0], tick: (x) => duration(x, unit), describe: (x) => duration(x) };
}

const view = { across: "steps", zoom: null, log: false, groups: new Set(groups.slice(0, 8)) };
const charts = [];
const buttons = [];

function button(content, pressed, act) {
  const element = html("button", {}, content);
  element.onclick = () => { act(); drawCharts(); };
  buttons.push([element, pressed]);
  return element;
}
const groupButton = (group) =>
  button(tagged(group), () => view.groups.has(group), () => view.groups.delete(group) || view.groups.add(group));

function drawCharts() {
  const chosen = groups.filter((group) => view.groups.has(group))
    .map((group) => ({ ...group, runs: group.runs.filter((run) => run.curves) }));
  const axis = axisOf(view.across, chosen.flatMap((group) => group.runs), view.zoom);
  const lineOf = ({ curves }, column) =>
    curves[column].map((y, i) => [curves[view.across][i], y]).filter((point) => !point.includes(null));
  const markers = charts.map((chart) => drawChart(chart.box, {
    ...chart,
    axis,
    log: view.log,
    series: chosen.map((group) => ({ ...group, lines: group.runs.map((run) => lineOf(run, chart.column)) })),
    onPoint: (x) => markers.forEach((mark) => mark(x)),
    onZoom: (zoom) => { view.zoom = zoom; drawCharts(); },
  }));
  for (const [element, pressed] of buttons) element.setAttribute("aria-pressed", pressed());
  byId("legend").replaceChildren(...(groups.length > 1 ? chosen : []).map((group) => html("span", {}, tagged(group))));
}

function showCharts() {
  const addChart = (column, title, options) => {
    charts.push({ column, title, box: html("div", { class: "chart" }), ...options });
    return charts.at(-1).box;
  };
  const axisButton = (text, across) =>
    button(text, () => view.across === across, () => Object.assign(view, { across, zoom: null }));
  const target = runs.every((run) => run.target === runs[0].target) ? runs[0].target : null;
  const episodes = figures.includes("opponents/random") ? "games against a random player" : "training episodes";
  const seeds = " Thick lines are medians over seeds, in which a run that has ended keeps its last return.";
  byId("return").append(
    html("div", { class: "bar" },
      html("div", {}, html("h2", {}, "Mean return"),
        note(`Of the last 100 ${episodes}.${groups.length < runs.length ? seeds : ""} Drag to zoom.`)),
      html("div", { class: "switches" },
        html("div", { class: "switch" }, axisButton("Steps", "steps"), axisButton("Time", "seconds")),
        html("div", { class: "switch" },
          button("Log", () => view.log, () => { view.log = !view.log; }),
          button("Whole", () => !view.zoom, () => { view.zoom = null; })))),
    addChart("mean_return", "Mean return", { height: 340, target, main: true }),
    html("div", { id: "legend" }));
  for (const run of drawn) run.curves.speed = speeds(run.curves);
  for (const [column, title, remark] of DIAGNOSTICS) {
    if (!isScore(column) && !drawn.some((run) => run.curves[column].some(Boolean))) continue;
    const options = { height: 160, target: null, spiky: SPIKY.includes(column) };
    byId("diagnostics").append(card(title, note(remark), addChart(column, title, options)));
  }
  drawCharts();
  addEventListener("resize", drawCharts);
}
