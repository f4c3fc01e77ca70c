// The runs that report.cc wrote into the page. A group is runs that differ only in their seed, and the
// groups come best first.

const byId = (id) => document.getElementById(id);
const { common, groups } = JSON.parse(byId("runs").textContent);
const runs = groups.flatMap((group) => group.runs);
const isSweep = groups[0].varied.length > 0;
for (const group of groups) {
  group.differing = new Map(isSweep ? group.varied : group.settings.filter(([path]) => path !== "seed"));
  group.settings = new Map([...common, ...group.settings]);
}
const differences = [...new Set(groups.flatMap((group) => [...group.differing.keys()]))];

// A group is called by its name, and by the settings that tell it from other groups of that name.
function labelGroups() {
  const names = new Set(groups.map((group) => group.name));
  for (const name of names) {
    const rivals = groups.filter((group) => group.name === name);
    const telling = differences.filter((path) => new Set(rivals.map((group) => group.differing.get(path))).size > 1);
    for (const group of rivals) {
      const words = telling
        .filter((path) => group.differing.has(path))
        .map((path) => `${path.slice(path.indexOf(".") + 1)} ${group.differing.get(path)}`);
      group.label = [...(names.size === 1 && words.length ? [] : [name]), ...words].join(", ");
    }
  }
  groups.forEach((group, index) => {
    if (group.label.length > 120) group.label = `${group.label.slice(0, 110)}… (${index + 1})`;
    group.color = index < 8 ? `var(--c${index})` : `hsl(${(index * 137.5) % 360} 55% 50%)`;
  });
}
labelGroups();
const tagged = (group, text = group.label) => [swatch(group.color), text];

const shown = (format, value) => (Number.isFinite(value) ? format(value) : "–");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const speedOf = ({ steps, seconds }) => (seconds > 0 ? steps / seconds : null);
const note = (text) => html("p", { class: "note" }, text);
const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), ...children);

function table(head, rows, kind = "") {
  const row = (tag, cells) => html("tr", {}, cells.filter((cell) => cell !== null).map((cell) => html(tag, {}, cell)));
  const body = rows.map((cells) => row("td", cells));
  return html("div", { class: "scroll" }, html("table", { class: kind }, row("th", head), body));
}
