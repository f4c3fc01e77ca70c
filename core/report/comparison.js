// The tables that compare groups: the ranking, each field's effect, and every run.

const scored = groups.filter((group) => group.score !== null);
// Where every run stops at its target, the scores are all about that, and only the steps tell them apart.
const bySteps = scored.every((group) => group.steps_to_target !== null);
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;

// Marks on a line, which runs from the lowest of `all` to the highest. Each is [class, from, to].
function strip(all) {
  const [low, high] = [least(all), most(all)];
  const place = (x) => (high > low ? (100 * (x - low)) / (high - low) : 50);
  return (marks, color = "var(--c0)") =>
    html("div", { class: "strip", style: `color: ${color}` }, marks.map(([kind, from, to = from]) =>
      html("i", { class: kind, style: `left: ${place(from)}%; right: ${100 - place(to)}%` })));
}

// `toggle` makes the button that shows a group's curves.
function showRanking(toggle) {
  const middle = (format, group, column) =>
    shown(format, median(group.runs.map((run) => run.last[column]).filter(Number.isFinite)));
  const lacking = (group) => {
    const states = group.runs.filter((run) => run.score === null).map((run) => run.status?.state);
    const what = states.includes("failed") ? "failed" : "without a score";
    return html("span", { class: "bad" }, `${states.length} of ${group.runs.length} ${what}`);
  };
  const interval = ({ score, interval: [low, high], runs: own }) =>
    score === null || own.length === 1 ? "–" : `${amount(low)} to ${amount(high)}`;
  const targets = runs.some((run) => run.target !== null);
  const reached = (own) => `${own.filter((run) => run.reached).length} of ${own.length}`;
  const draw = strip(scored.flatMap((group) => group.interval));
  const kinds = new Set(groups.map((group) => (group.evaluated ? "evaluation" : "mean return")));
  byId("groups").append(card("Ranking",
    note(`The score is the interquartile mean, over seeds, of the last ${[...kinds].join(" or ")}, with its 95% ` +
      "bootstrap interval. " +
      (groups[0].steps_to_target === null ? "" : "Those whose runs all reached the target come first, by their steps to it. ") +
      "Steps and time are medians. A click on a name shows or hides its curves."),
    table(["Combination", "Score", "Interval", "", "Runs", targets ? "Reached target" : null, "Steps", "Time"],
      groups.map((group) => [
        group.runs[0].curves ? toggle(group) : group.label,
        group.score === null ? lacking(group) : html("b", {}, amount(group.score)),
        interval(group),
        group.score === null ? "" : draw([["range", ...group.interval], ["point", group.score]], group.color),
        whole(group.runs.length), targets ? reached(group.runs) : null,
        middle(whole, group, "steps"), middle(duration, group, "seconds")]), "ranked")));
}

// For each field, the mean score, or steps, of the groups that have each of its values. The greatest effect comes first.
function showEffects() {
  const [key, what, format] = bySteps ? ["steps_to_target", "steps to the target", whole] : ["score", "score", amount];
  const draw = strip(scored.map((group) => group[key]));
  const inOrder = (a, b) => a - b || a.localeCompare(b, "en", { numeric: true });
  const effects = differences.map((path) => {
    const scores = new Map();
    for (const group of groups) {
      const value = group.differing.get(path) ?? "–";
      scores.set(value, scores.get(value) ?? []).get(value).push(group[key]);
    }
    const levels = [...scores.keys()].sort(inOrder).map((value) => {
      const own = scores.get(value).filter((score) => score !== null);
      return { value, own, mean: mean(own), lost: scores.get(value).length - own.length };
    });
    const means = levels.map((level) => level.mean).filter(Number.isFinite);
    return { path, levels, size: most(means) - least(means) };
  });
  for (const { path, levels, size } of effects.sort((a, b) => b.size - a.size)) {
    if (levels.length === 1) continue;
    byId("effects").append(card(path,
      note(`Moves the mean ${what} by ${shown(format, size)}. Each dot is a combination.`),
      table(["Value", `Mean ${what}`, ""], levels.map(({ value, own, mean: middle, lost }) => [
        [value, lost ? html("span", { class: "note bad" }, ` ${lost} unscored`) : null].filter(Boolean),
        shown(format, middle),
        own.length ? draw([...own.map((score) => ["speck", score]), ["point", middle]]) : ""]))));
  }
}

function showRuns() {
  if (!isSweep && differences.length && groups.length <= 8) {
    byId("details").append(card("What differs", table(["Setting", ...groups.map((group) => tagged(group))],
      differences.map((path) => [path, ...groups.map((group) => group.differing.get(path) ?? "–")]), "words")));
  }
  const outcome = ({ score, reached, status }) =>
    score === null && status
      ? html("span", { class: "bad" }, status.error.split("\n")[0] || status.state)
      : html("span", { class: reached ? "good" : "" }, reached ? "✓ " : "", shown(amount, score));
  byId("details").append(card("Runs", table(["Folder", "Seed", "Score", "Steps", "Time", "Steps/s"],
    groups.flatMap((group) => group.runs.map((run) => [
      tagged(group, run.label), run.seed, outcome(run), shown(whole, run.last.steps),
      shown(duration, run.last.seconds), shown(brief, speedOf(run.last))])), "runs")));
}
