// The timeline and the plots: one canvas, so that they share one axis.

const canvas = document.querySelector("#timeline canvas");
const pen = canvas.getContext("2d");
const tip = document.getElementById("tip");
const [GUTTER, AXIS, LANE, PLOT, GAP] = [96, 20, 18, 38, 8];
const total = Math.max(data.duration, 0.001);
const formats = {
  CPU: (cores) => `${cores.toFixed(2)} cores`,
  Memory: (bytes) => (bytes < 1000 * 2 ** 20 ? `${(bytes / 2 ** 20).toFixed(bytes < 10 * 2 ** 20 ? 1 : 0)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`),
  Descriptors: (count) => count.toLocaleString("en"),
};
let [from, to, width, colours, targets] = [0, total, 0, {}, []];

const xOf = (time) => GUTTER + ((time - from) / (to - from)) * (width - GUTTER);
const timeAt = (x) => from + ((x - GUTTER) / (width - GUTTER)) * (to - from);

// Gives each bar the first free lane. If no lane is free, bars overlap in the last lane.
function band(title, bars, maxLanes) {
  const ends = [];
  for (const bar of bars.sort((a, b) => a.span[0] - b.span[0])) {
    const free = ends.findIndex((end) => end <= bar.span[0]);
    bar.lane = free >= 0 ? free : Math.min(ends.length, maxLanes - 1);
    ends[bar.lane] = Math.max(ends[bar.lane] ?? 0, bar.span[1]);
  }
  bars.sort((a, b) => Boolean(a.severity) - Boolean(b.severity));
  const lane = Math.max(5, Math.min(LANE, Math.floor((8 * LANE) / ends.length)));
  return { title, height: Math.max(LANE, ends.length * lane), draw: (top) => drawBars(bars, top, lane) };
}

function write(text, x, y, colour, room = Infinity) {
  const letters = Math.floor(room / 6.7);
  pen.fillStyle = colours[colour];
  if (letters > 2) pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y);
}

function drawBars(bars, top, lane) {
  const painted = [];
  for (const bar of bars) {
    if (bar.span[1] < from || bar.span[0] > to) continue;
    const [x, y] = [Math.max(GUTTER, xOf(bar.span[0])), top + bar.lane * lane];
    const length = Math.max(bar.severity ? 3 : 1.5, Math.min(width, xOf(bar.span[1])) - x - 1);
    if (x + length <= painted[bar.lane] && length < 2 && !bar.failed) continue;
    painted[bar.lane] = x + length + 0.5;
    pen.fillStyle = colours[bar.severity ?? bar.kind ?? (bar.failed ? "failed" : "process")];
    pen.fillRect(x, y, length, lane - 2);
    if (lane > 13) write(bar.label, x + 4, y + lane / 2 - 1, bar.severity ? "card" : "ink", length - 6);
    targets.push({ box: [x - 1, y, length + 2, lane], item: bar });
  }
}

function drawFindings(top) {
  const taken = [];
  const y = top + LANE / 2;
  const visible = data.findings.filter((finding) => finding.time >= from && finding.time <= to + 1e-5);
  for (const finding of visible.toReversed()) {
    const x = Math.min(xOf(finding.time), width - 5);
    pen.fillStyle = colours[finding.kind];
    if (finding.kind !== "note") pen.fillRect(x - 0.5, y, 1, canvas.clientHeight);
    pen.beginPath();
    pen.arc(x, y, 5, 0, 2 * Math.PI);
    pen.fill();
    taken.push([x - 5, x + 5]);
    targets.push({ box: [x - 7, top, 14, LANE], item: finding });
  }
  for (const finding of visible) {
    const [x, length] = [Math.min(xOf(finding.time), width - 5), pen.measureText(finding.label).width];
    const fits = (left) => left > GUTTER && left + length < width && taken.every(([a, b]) => b < left || a > left + length);
    const left = [x + 9, x - 9 - length].find(fits);
    if (left === undefined) continue;
    write(finding.label, left, y, finding.kind);
    taken.push([left - 6, left + length + 6]);
    targets.push({ box: [left, top, length, LANE], item: finding });
  }
}

// A CPU point is the mean since the previous point. In the other plots, a value holds until the next point.
function plot(title, points) {
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const edge = (index) => (title === "CPU" ? (points[index - 1]?.[0] ?? 0) : (points[index]?.[0] ?? total));
  const draw = (top) => {
    pen.fillStyle = colours.agent;
    points.forEach(([, value], index) => {
      const [left, right] = [Math.max(GUTTER, xOf(edge(index))), Math.min(width, xOf(edge(index + 1)))];
      if (right < left) return;
      const height = peak ? (value / peak) * PLOT : 0;
      pen.fillRect(Math.floor(left), top + PLOT - height, Math.ceil(right - left) + 1, height);
      targets.push({ box: [left - 1, top, right - left + 2, PLOT], item: { label: `${title}: ${formats[title](value)}` } });
    });
    write(points.length ? `≤ ${formats[title](peak)}` : "no samples", 0, top + 24, "quiet");
  };
  return { title, height: PLOT, draw };
}

const findingsBand = { title: "Findings", height: LANE, draw: () => {} };
const bands = [
  findingsBand,
  band("Phases", data.phases, 1),
  band("Commands", data.commands, 8),
  band("Other steps", data.steps, 8),
  band("Processes", [...processes.values()].filter((process) => process.pid !== null), 30),
  ...Object.entries(data.plots).map(([title, points]) => plot(title, points)),
];

function drawAxis(height) {
  const rough = ((to - from) * 110) / (width - GUTTER);
  const power = 10 ** Math.floor(Math.log10(rough));
  const interval = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  for (let tick = Math.ceil(from / interval); tick * interval <= to; tick++) {
    const x = xOf(tick * interval);
    pen.fillStyle = colours.line;
    pen.fillRect(x, 0, 1, height);
    write(`${+(tick * interval).toFixed(6)} s`, x + 4, 8, "quiet", width - x < 40 ? 0 : Infinity);
  }
}

function drawTimeline() {
  const style = getComputedStyle(canvas);
  const names = "card ink quiet line violation warning suspicion note setup agent verify process failed".split(" ");
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const height = bands.reduce((sum, each) => sum + each.height + GAP, AXIS);
  [width, targets] = [Math.max(canvas.clientWidth, 2 * GUTTER), []];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: `11px ${style.getPropertyValue("--mono")}`, textBaseline: "middle" });
  drawAxis(height);
  let top = AXIS;
  for (const each of bands) {
    write(each.title, 0, top + 9, "ink");
    each.draw(top);
    top += each.height + GAP;
    pen.fillStyle = colours.line;
    pen.fillRect(0, top - GAP / 2 - 1, width, 1);
  }
  drawFindings(AXIS);
  document.querySelector("#timeline output").value = `${from.toFixed(3)} to ${to.toFixed(3)} s`;
}

function view(start, length) {
  from = Math.max(0, Math.min(start, total - length));
  to = from + length;
  drawTimeline();
}

function zoom(factor, around = (from + to) / 2) {
  const length = Math.max(0.001, Math.min(total, (to - from) * factor));
  view(around - ((around - from) / (to - from)) * length, length);
}

function itemAt({ offsetX, offsetY }) {
  const covers = ([x, y, w, h]) => offsetX >= x && offsetX <= x + w && offsetY >= y && offsetY < y + h;
  return targets.findLast(({ box }) => covers(box))?.item;
}

function showTip(event) {
  const item = itemAt(event);
  tip.hidden = !item;
  if (!item) return;
  tip.textContent = [item.label, item.detail, item.span && seconds(item.span[1] - item.span[0])].filter(Boolean).join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
}

function activate(item) {
  tip.hidden = true;
  if (item?.anchor) showFinding(item.anchor);
  else if (item?.pid !== undefined) showProcess(item);
  else if (item?.row) showProcess(processes.get(item.row));
  else if (item?.span) view(item.span[0], Math.max(0.001, item.span[1] - item.span[0]));
}

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.offsetX, time: timeAt(event.offsetX), moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (drag) drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
  if (drag?.moved) view(from + drag.time - timeAt(event.offsetX), to - from);
  else showTip(event);
});
canvas.addEventListener("pointerup", (event) => drag && !drag.moved && activate(itemAt(event)));
canvas.addEventListener("lostpointercapture", () => (drag = null));
canvas.addEventListener("pointerleave", () => (tip.hidden = true));
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 100))), timeAt(event.offsetX));
}, { passive: false });
canvas.addEventListener("keydown", ({ key }) => {
  const [factor, shift] = [{ "+": 0.5, "=": 0.5, "-": 2 }[key], { ArrowLeft: -0.2, ArrowRight: 0.2 }[key]];
  if (factor) zoom(factor);
  if (shift) view(from + shift * (to - from), to - from);
});
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
}
for (const button of document.querySelectorAll("[data-finding]")) {
  button.addEventListener("click", () => {
    const finding = data.findings[button.dataset.finding];
    const [start, end] = processes.get(finding.process ?? finding.command)?.span ?? [0, total / 40];
    const length = Math.min(total, Math.max(0.05, 8 * (end - start)));
    view(finding.time - length / 2, length);
    jumpTo(canvas);
  });
}
addEventListener("resize", drawTimeline);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawTimeline);
drawTimeline();
