//! Lays the runs out under one time axis, and answers the wheel, the pointer and the keys.
//!
//! Text reaches the page only through `append` and `textContent`, which never read it as markup.

/** The shortest stretch of time that can fill the view. */
const CLOSEST = 1000;

const byId = (id) => document.getElementById(id);
const about = JSON.parse(byId("about").textContent);
const runs = about.runs.map((run, i) => {
  const { series, lastTime } = unpack(document.querySelectorAll(".events")[i].textContent, about.tick);
  return { ...run, series, lastTime, end: run.isFull ? lastTime : (run.elapsed ?? lastTime) };
});
const whole = 1.01 * Math.max(CLOSEST, ...runs.flatMap((run) => [run.end, run.lastTime]));
const view = { from: 0, to: whole };
const strips = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** The story of a run, in a sentence or two. */
function headline(run) {
  const sum = (kind, of) => of(run.series[kind][0]) + of(run.series[kind][1]);
  const bold = (text) => element("b", "", text);
  const reads = sum(READ, (series) => series.length);
  const parts = [run.rows === null ? "Cut short after " : `${count(run.rows, "row")} in `, bold(formatTime(run.elapsed ?? run.end)), ". "];
  if (run.isFull) parts.push(element("span", "warning", `Only the first ${formatTime(run.end)} fit in this page: `));
  if (reads === 0) return [...parts, "Nothing had to be read."];
  const pages = sum(READ, (series) => series.pages.reduce((a, b) => a + b, 0));
  const busy = Math.max(1, run.end, run.lastTime);
  const peak = Math.max(...run.series[READ].map((series) => series.rows));
  const overlap = sum(READ, (series) => series.totalTime) / busy;
  const waited = sum(WAIT, (series) => series.totalTime);
  parts.push(`${count(reads, "read")} of `, bold(count(pages / reads, "page", "pages", 1)), reads > 1 ? " each, " : ", ");
  parts.push(...(peak === 1 && overlap <= 1 ? [bold("one at a time")] : [bold(`${formatNumber(overlap, overlap < 10 ? 1 : 0)} at a time`), " on average"]));
  return [...parts, ". The scan waited for ", bold(formatTime(waited)), "."];
}

function addStrip(lane) {
  const swatches = Object.entries(lane.key).map(([name, colour]) => {
    const swatch = element("span", "swatch", name);
    swatch.style.setProperty("--colour", colour);
    return swatch;
  });
  const [scale, canvas] = [element("small", "scale"), element("canvas", "")];
  const label = element("div", "label", lane.name, element("small", "", ...swatches), scale);
  canvas.height = lane.height;
  canvas.style.height = `${lane.height}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", lane.name);
  const strip = { lane, canvas, scale };
  strips.push(strip);
  listenTo(strip, label);
  return element("div", "row", label, canvas);
}

function addRun(run) {
  const heading = element("div", "row heading", element("h2", "", run.name), element("div", "headline", ...headline(run)));
  const section = element("section", "", heading, ...lanesOf(run).map(addStrip));
  if (run.counters) section.append(element("details", "", element("summary", "", "Counters"), element("pre", "", run.counters)));
  byId("runs").append(section);

  const bar = element("div", "");
  bar.style.width = `${(100 * run.end) / whole}%`;
  const label = element("span", "", `${run.name}: ${formatTime(run.end)}`);
  byId("overview").append(element("div", "total", bar, label));
}

/** Round times for the axis, about a hundred pixels apart. */
function ticks() {
  const least = ((view.to - view.from) * 100) / Math.max(100, byId("axis").clientWidth);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(view.from / step);
  return { step, times: Array.from({ length: Math.floor(view.to / step) - first + 1 }, (_, i) => (first + i) * step) };
}

function draw() {
  const [{ step, times }, span] = [ticks(), view.to - view.from];
  byId("axis").replaceChildren(
    ...times.map((time) => {
      const hasRoom = view.to - time > step / 2;
      const tick = element("span", "", hasRoom ? formatTime(time, step, view.to) : "");
      tick.style.left = `${(100 * (time - view.from)) / span}%`;
      return tick;
    }),
  );
  const [from, to] = [view.from, view.to].map((time) => formatTime(time, span / 100, view.to));
  byId("range").textContent = `${from} to ${to}${runs[0].isVirtual ? " of virtual time" : ""}`;
  Object.assign(byId("frame").style, { left: `${(100 * view.from) / whole}%`, width: `${(100 * span) / whole}%` });

  const grid = pixel("#dfe4eb");
  for (const strip of strips) {
    const plot = (strip.plot = new Plot(strip.canvas, view.from, view.to));
    times.forEach((time) => plot.fill(plot.x(time), 0, 0, plot.height, grid));
    strip.scale.textContent = strip.lane.paint(plot) ?? "";
    plot.show();
  }
}

let nextFrame = 0;

/** Shows `span` of time, with `time` at the fraction `place` of the width. */
function show(time, place, span) {
  span = Math.min(whole, Math.max(CLOSEST, whole / 1e12, span));
  view.from = Math.min(whole - span, Math.max(0, time - place * span));
  view.to = view.from + span;
  hideTip();
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(draw);
}

const timeAt = (place) => view.from + place * (view.to - view.from);
const zoom = (factor, place = 0.5) => show(timeAt(place), place, (view.to - view.from) * factor);
const move = (widths) => show(timeAt(widths), 0, view.to - view.from);

/** Where the pointer is, as a fraction of the plots' width. */
function placeOf(event) {
  const { left, width } = byId("axis").getBoundingClientRect();
  return (event.clientX - left) / width;
}

function showTip(event, what, explanation) {
  const tip = byId("tip");
  tip.replaceChildren(element("b", "", what), element("p", "", explanation));
  tip.hidden = false;
  const beside = (at, size, room) => `${Math.max(0, at + 16 + size > room ? at - 16 - size : at + 16)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

function hideTip() {
  byId("tip").hidden = byId("cursor").hidden = true;
}

function listenTo(strip, label) {
  const { canvas, lane } = strip;
  let grabbed = 0;
  canvas.onwheel = (event) => {
    event.preventDefault();
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? 30 * delta : delta));
    if (Math.abs(across) > Math.abs(down)) move(across / canvas.width);
    else zoom(2 ** (down / 200), placeOf(event));
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    grabbed = timeAt(placeOf(event));
  };
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) return show(grabbed, placeOf(event), view.to - view.from);
    const { left, bottom } = canvas.getBoundingClientRect();
    showTip(event, lane.describe(strip.plot, event.clientX - left, bottom - event.clientY), lane.about);
    byId("cursor").style.left = `${event.clientX}px`;
    byId("cursor").hidden = false;
  };
  label.onpointermove = (event) => showTip(event, lane.name, lane.about);
  canvas.onpointerleave = label.onpointerleave = hideTip;
}

const actions = {
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => zoom(Infinity),
  ArrowLeft: () => move(-0.2),
  ArrowRight: () => move(0.2),
};
[byId("in").onclick, byId("out").onclick, byId("all").onclick] = [actions["+"], actions["-"], actions[0]];
onkeydown = (event) => void (event.ctrlKey || event.metaKey || event.altKey || actions[event.key]?.());
onresize = () => zoom(1);
byId("overview").onpointerdown = byId("overview").onpointermove = (event) => {
  if (event.buttons === 1) show(whole * placeOf(event), 0.5, view.to - view.from);
};

const latency = runs[0].latency ? `, with ${formatTime(runs[0].latency)} of simulated latency` : "";
document.title = byId("title").textContent = about.title + latency;
runs.forEach(addRun);
// Beside a much slower run, a quick one would be a sliver: start where both can be seen.
view.to = Math.min(whole, Math.max(CLOSEST, 1.5 * Math.min(...runs.map((run) => Math.max(run.end, run.lastTime)))));
draw();
