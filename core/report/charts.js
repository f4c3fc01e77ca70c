// Line charts in SVG. A line is a list of [x, y] with x rising; a series is one colour's lines.

// Children that are strings become text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child !== null) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const swatch = (color) => html("span", { class: "swatch", style: `color: ${color}` });

const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const precise = numbers({ maximumSignificantDigits: 4 });
const compact = numbers({ notation: "compact", maximumSignificantDigits: 4 });
const scientific = numbers({ notation: "scientific", maximumSignificantDigits: 3 });
const extreme = (x) => x !== 0 && (Math.abs(x) < 1e-4 || Math.abs(x) >= 1e15);
const amount = (x) => (extreme(x) ? scientific : Math.abs(x) >= 1e4 ? whole : precise)(x);
const brief = (x) => (extreme(x) ? scientific : compact)(x);

const timeUnit = (seconds) => (seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"]);
function duration(seconds, [size, unit] = timeUnit(seconds)) {
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

// About `count` round numbers, from at or below `low` to at or above `high`.
function ticks(low, high, count) {
  if (high - low <= 1e-3 * Math.abs(high)) {
    const margin = Math.abs(high) / 20 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// Null before the line begins. Past its end, its last value.
function valueAt(line, x) {
  const next = line.findIndex((point) => point[0] >= x);
  if (next < 0) return line.at(-1)[1];
  if (next === 0) return x === line[0][0] ? line[0][1] : null;
  const [[x0, y0], [x1, y1]] = [line[next - 1], line[next]];
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

// The median of several lines, and their lowest and highest, as [x, median, low, high]. A line that
// has ended keeps its last value if `hold`, and drops out otherwise.
function summarize(lines, hold, axis) {
  if (lines.length === 1) return within(lines[0], axis);
  const from = Math.max(axis.from, least(lines.map((line) => line[0][0])));
  const to = Math.min(axis.to, most(lines.map((line) => line.at(-1)[0])));
  const parts = 240;
  return Array.from({ length: parts + 1 }, (_, i) => {
    const x = i === parts ? to : from + ((to - from) * i) / parts;
    const values = lines
      .filter((line) => hold || x <= line.at(-1)[0])
      .map((line) => valueAt(line, x))
      .filter((value) => value !== null);
    return values.length ? [x, median(values), least(values), most(values)] : null;
  }).filter((point) => point !== null);
}

// The part of a line from one x to another, which must reach both ends if the line does.
function within(line, { from, to }) {
  const edge = (x) => (line[0][0] < x && x < line.at(-1)[0] ? [[x, valueAt(line, x)]] : []);
  return [...edge(from), ...line.filter(([x]) => x >= from && x <= to), ...edge(to)];
}

// The values that a chart's scale must hold. A spike is over twice all that follows the first tenth.
function scaledValues(line, spiky) {
  const values = line.map((point) => point[1]);
  const later = values.slice(Math.ceil(values.length / 10));
  const limit = spiky && later.length ? 2 * most(later) : Infinity;
  return values.filter((value) => value <= limit);
}

// A scale is its round levels, which span the values, and a function that straightens it. A logarithmic one
// is mirrored for negative values. If they pass 0, it is linear for the last three powers of ten before that.
function scaleOf(values, count, log) {
  const [low, high] = [least(values), most(values)];
  const largest = Math.max(-low, high);
  const oneSign = low > 0 || high < 0;
  const smallest = oneSign ? Math.min(Math.abs(low), Math.abs(high)) : largest / 1000;
  if (!log || largest === 0) return { levels: ticks(low, high, count), straighten: (y) => y };
  const first = Math.floor(Math.log10(smallest));
  const powers = Math.floor(Math.log10(largest)) + 1 - first;
  const span = (low < 0 && high > 0 ? 2 : 1) * Math.log10(largest / smallest);
  const stride = Math.ceil(span / count) || 1;
  const factors = 3 * span > count + 1 ? [1] : 9 * span > count + 1 ? [1, 2, 5] : [1, 2, 3, 4, 5, 6, 7, 8, 9];
  const sizes = Array.from({ length: Math.ceil(powers / stride) + 1 },
    (_, i) => factors.map((factor) => Number(`${factor}e${first + i * stride}`))).flat();
  const all = [...sizes.map((size) => -size).reverse(), ...(oneSign ? [] : [0]), ...sizes];
  const levels = all.slice(all.findLastIndex((y) => y <= low), all.findIndex((y) => y >= high) + 1);
  const straighten = oneSign
    ? (y) => Math.sign(high) * Math.log(Math.abs(y))
    : (y) => Math.asinh(y / sizes[0]);
  return { levels: levels.length > 1 ? levels : ticks(low, high, count), straighten };
}

// Draws into `box`, at its width. Returns a function that marks an x, or none if given null.
//   series   [{label, color, lines}]
//   axis     {from, to, unit, tick(x), describe(x)}, where ticks are round multiples of the unit
//   main     each line is drawn, and keeps its last value in the median
//   spiky    a linear scale leaves out a spike at the start, where the line then runs along the top
//   onPoint  gets the x under the pointer, or null
//   onZoom   gets the [from, to] that the pointer was dragged over, or null at a double click
function drawChart(box, { title, series, axis, height, target, main, spiky, log, onPoint, onZoom }) {
  const visible = (lines) => lines.map((line) => within(line, axis)).filter((line) => line.length);
  series = series
    .map((one) => ({ ...one, lines: one.lines.filter((line) => line.length) }))
    .filter((one) => visible(one.lines).length)
    .map((one) => ({ ...one, middle: summarize(one.lines, main, axis), lines: visible(one.lines) }))
    .filter((one) => one.middle.length);
  if (!series.length) {
    box.replaceChildren(html("p", { class: "note" }, "Nothing to show."));
    return () => {};
  }
  const hidesSpike = spiky && !log && axis.from === 0;
  const values = series.flatMap((one) => one.lines.flatMap((line) => scaledValues(line, hidesSpike)));
  if (main) for (const one of series) for (const point of one.middle) values.push(...point.slice(1));
  if (target !== null && axis.from === 0) values.push(target);
  const { levels, straighten } = scaleOf(values, height / 55, log);
  const width = box.clientWidth;
  const left = 12 + 7 * most(levels.map((level) => brief(level).length));
  const [right, top, bottom] = [width - 8, 10, height - 22];
  const toX = (x) => left + ((right - left) * (x - axis.from)) / (axis.to - axis.from);
  const [lowest, highest] = [levels[0], levels.at(-1)];
  const rise = (y) => straighten(Math.max(lowest, Math.min(y, highest))) - straighten(lowest);
  const toY = (y) => bottom - ((bottom - top) * rise(y)) / rise(highest);
  const path = (points) =>
    "M" + points.map(([x, y]) => `${toX(x).toFixed(1)},${toY(y).toFixed(1)}`).join("L");
  const rule = (kind, y) => svg("line", { class: kind, x1: left, x2: right, y1: toY(y), y2: toY(y) });
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const dot = ([x, y], r, color) =>
    svg("circle", { class: "dot", cx: toX(x), cy: toY(y), r, style: `color: ${color}` });

  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title });
  for (const level of levels) {
    picture.append(rule("grid", level), label(left - 8, toY(level) + 4, "end", brief(level)));
  }
  for (const x of ticks(axis.from / axis.unit, axis.to / axis.unit, width / 100).map((tick) => tick * axis.unit)) {
    if (x >= axis.from && x <= axis.to) picture.append(label(toX(x), height - 4, "middle", axis.tick(x)));
  }
  if (target !== null && target >= lowest && target <= highest) {
    picture.append(rule("target", target));
    picture.append(label(left + 6, toY(target) + 15, "start", `target ${amount(target)}`));
  }
  for (const { color, lines, middle } of series) {
    const group = svg("g", { style: `color: ${color}` });
    const draw = (kind, points) => group.append(svg("path", { class: kind, d: path(points) }));
    if (middle[0].length > 2) {
      const edge = (index) => middle.map((point) => [point[0], point[index]]);
      // Many bands would hide the lines.
      if (series.length <= 4) draw("band", [...edge(2), ...edge(3).reverse()]);
      if (main) lines.forEach((line) => draw("seed", line));
    }
    draw("line", middle);
    if (main || middle.length === 1) group.append(...lines.map((line) => dot(line.at(-1), 4, color)));
    picture.append(group);
  }

  const marks = picture.appendChild(svg("g", {}));
  const tip = html("div", { class: "tip", hidden: "" });
  box.replaceChildren(picture, tip);
  picture.onpointerleave = () => onPoint(null);
  const pointed = (event) => {
    const share = (event.clientX - box.getBoundingClientRect().left - left) / (right - left);
    return share >= 1 ? axis.to : axis.from + (axis.to - axis.from) * Math.max(share, 0);
  };
  const brush = picture.appendChild(svg("rect", { class: "brush", y: top, height: bottom - top }));
  let anchor = null;
  const dragged = (event) => [anchor, pointed(event)].sort((a, b) => a - b);
  picture.onpointerdown = (event) => {
    anchor = pointed(event);
    picture.setPointerCapture(event.pointerId);
  };
  picture.onpointermove = (event) => {
    onPoint(pointed(event));
    if (anchor === null) return;
    const [from, to] = dragged(event).map(toX);
    fill(brush, { x: from, width: to - from }, []);
  };
  picture.onpointerup = picture.onpointercancel = (event) => {
    if (anchor === null) return;
    const [from, to] = dragged(event);
    anchor = null;
    brush.removeAttribute("width");
    if (event.type === "pointerup" && toX(to) - toX(from) > 8 && to - from > 2e-3 * to) onZoom([from, to]);
  };
  picture.ondblclick = () => onZoom(null);
  return (x) => {
    marks.replaceChildren();
    const found = series
      .map((one) => ({ ...one, y: x !== null && x <= one.middle.at(-1)[0] ? valueAt(one.middle, x) : null }))
      .filter((one) => one.y !== null)
      .sort((a, b) => b.y - a.y);
    tip.hidden = !found.length;
    if (tip.hidden) return;
    marks.append(svg("line", { class: "cursor", x1: toX(x), x2: toX(x), y1: top, y2: bottom }));
    marks.append(...found.map((one) => dot([x, one.y], 4, one.color)));
    const row = (one) =>
      html("div", {}, swatch(one.color), html("b", {}, amount(one.y)), main ? ` ${one.label}` : null);
    tip.replaceChildren(html("div", { class: "note" }, axis.describe(x)), ...found.map(row));
    tip.style.left = toX(x) < width / 2 ? `${toX(x) + 12}px` : "";
    tip.style.right = toX(x) < width / 2 ? "" : `${width - toX(x) + 12}px`;
  };
}
