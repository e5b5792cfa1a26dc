// Charts are plain SVG, styled by page.css. So they follow dark mode, and a thousand can be drawn in time for printing.

const painters = {};
const figure = (value) => String(Number(value.toPrecision(5)));
const lines = (...parts) => parts.filter(Boolean).join("\n");
const extent = (values) => values.reduce(([low, high], v) => (v == null ? [low, high] : [Math.min(low, v), Math.max(high, v)]), [Infinity, -Infinity]);

function padded([low, high], share = 0.1) {
  const room = Math.max((high - low) * share, Math.abs(high) * 0.01) || 1;
  return [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
}

// Round values within a range, each with its label.
function ticks([low, high], most, least = 0) {
  const rough = Math.max((high - low) / most, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5, 10].find((factor) => factor * power >= rough) ?? 10);
  const values = Array.from({ length: most + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
  return values.filter((value) => value <= high).map((value) => [value, String(Number(value.toPrecision(8)))]);
}

const SHAPES = {
  ring: "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
  cross: "m-3.5-3.5l7 7m0-7l-7 7",
  down: "m-5-4h10l-5 8z",
  up: "m-5 4h10l-5-8z",
  tick: "m0-3v7",
  star: "m0-8l2.2 5.2 5.6.4-4.3 3.7 1.3 5.5-4.8-3-4.8 3 1.3-5.5-4.3-3.7 5.6-.4z",
  dot: "h0",
};

// One drawing, with one or more panels above each other that share the horizontal axis.
class Plot {
  constructor(width, height, across) {
    this.svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.svg.setAttribute("aria-hidden", "true");
    Object.assign(this, { width, height, across, left: 50, right: width - 12, points: [] });
  }

  add(tag, style, attributes) {
    const element = document.createElementNS(this.svg.namespaceURI, tag);
    for (const [name, value] of Object.entries({ class: style, ...attributes })) element.setAttribute(name, value);
    return this.svg.appendChild(element);
  }

  x(value) {
    const [low, high] = this.across;
    return this.left + ((value - low) / (high - low)) * (this.right - this.left);
  }

  text(content, x, y, anchor = "middle", style = "") {
    if (!Number.isFinite(x + y)) return;
    this.add("text", style, { x, y, "text-anchor": anchor }).textContent = content;
  }

  // Each stretch is a list of [x, y].
  path(style, stretches, ending = "") {
    const place = ([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`;
    const drawn = stretches.filter((each) => each.length && each.every((point) => point.every(Number.isFinite)));
    if (drawn.length) this.add("path", style, { d: drawn.map((each) => `M${each.map(place).join("L")}${ending}`).join("") });
  }

  marks(style, shape, places) {
    this.path(style, places.map((place) => [place]), SHAPES[shape]);
  }

  // Draws a panel's grid, and returns the function that gives a value's height in it. What lies beyond is put at the edge.
  panel(range, top, bottom, unit = "") {
    const y = (value) => Math.min(bottom, Math.max(top, bottom - ((value - range[0]) / (range[1] - range[0])) * (bottom - top)));
    const found = ticks(range, Math.max(3, Math.round((bottom - top) / 24)));
    this.path("grid", found.map(([value]) => [[this.left, y(value)], [this.right, y(value)]]));
    for (const [value, label] of found) this.text(label + unit, this.left - 6, y(value) + 4, "end");
    return y;
  }

  axis(found, y, title) {
    this.path("frame", [[[this.left, y], [this.right, y]]]);
    for (const [value, label] of found) {
      this.text(label, Math.min(this.x(value), this.width - 3.2 * label.length), y + 15);
    }
    if (title) this.text(title, (this.left + this.right) / 2, y + 30);
  }

  // Lets the mouse, a finger or the arrow keys reach a point. `describe` gives its text.
  readable(x, y, describe) {
    this.points.push({ x, y, describe });
  }
}

const plots = new Map();
const near = new Set();
const tip = Object.assign(document.createElement("div"), { className: "tip", role: "status" });
const cursor = Object.assign(document.createElement("i"), { className: "cursor" });

// `state` holds all that a drawing depends on, so that it is made again only when something has changed.
function drawChart(chart, width = chart.clientWidth || 480) {
  const choice = chart.parentNode.querySelector("select")?.selectedIndex ?? 0;
  const state = JSON.stringify([width, choice, view.get("from"), view.get("to"), chart.dataset.style === "tradeoff" && chosen()]);
  if (plots.get(chart)?.state === state) return;
  const plot = painters[chart.dataset.style](JSON.parse(chart.nextElementSibling.textContent), width, choice);
  plot.points.sort((a, b) => a.x - b.x);
  plots.set(chart, Object.assign(plot, { state }));
  chart.replaceChildren(plot.svg);
}

function redrawCharts() {
  // All the widths are read first, since each reading after a drawing would lay the page out anew.
  const widths = [...near].filter((chart) => !chart.closest("[hidden]")).map((chart) => [chart, chart.clientWidth]);
  for (const [chart, width] of widths) drawChart(chart, width || undefined);
}

function drawAllCharts() {
  for (const chart of all(".chart")) {
    if (!chart.closest("[hidden]")) drawChart(chart, { history: 420, tradeoff: 300 }[chart.dataset.style] ?? 640);
  }
}

function read(chart, index) {
  const plot = plots.get(chart);
  const point = plot.points[index];
  if (!point) return;
  plot.reading = index;
  if (tip.parentNode !== chart) chart.append(cursor, tip);
  tip.textContent = point.describe();
  Object.assign(cursor.style, { left: `${point.x}px`, top: `${point.y}px` });
  const beside = point.x > plot.width / 2 ? point.x - tip.offsetWidth - 12 : point.x + 12;
  tip.style.left = `${Math.max(0, Math.min(beside, plot.width - tip.offsetWidth))}px`;
  tip.style.top = `${Math.max(0, Math.min(point.y - tip.offsetHeight / 2, plot.height - tip.offsetHeight))}px`;
}

function stopReading() {
  tip.remove();
  cursor.remove();
}

function pointAt(chart, event) {
  const box = chart.getBoundingClientRect();
  const distances = plots.get(chart).points.map((p) => Math.hypot(p.x + box.left - event.clientX, p.y + box.top - event.clientY));
  read(chart, distances.indexOf(extent(distances)[0]));
}

function pressKey(chart, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { points, reading } = plots.get(chart);
  const last = points.length - 1;
  const index = { ArrowLeft: (reading ?? last + 1) - 1, ArrowRight: (reading ?? -1) + 1, Home: 0, End: last }[event.key];
  if (index !== undefined) read(chart, index);
  else if (event.key === "Escape") stopReading();
  else if (!(chart.dataset.style === "history" && zoomByKey(plots.get(chart), event.key))) return;
  event.preventDefault();
}

function prepareCharts() {
  // Only the charts near the screen are drawn, so a page of thousands opens as fast as a page of ten.
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const chart = target.querySelector(".chart");
        isIntersecting ? near.add(chart) : near.delete(chart);
      }
      redrawCharts();
    },
    { rootMargin: "400px" },
  );
  for (const chart of all(".chart")) observer.observe(chart.parentNode);
  const on = (type, act) =>
    addEventListener(type, (event) => {
      const chart = event.target.closest?.(".chart");
      if (!chart) return;
      drawChart(chart);
      act(chart, event);
    });
  on("pointermove", pointAt);
  on("pointerdown", (chart, event) => {
    pointAt(chart, event);
    if (chart.dataset.style === "history" && event.pointerType === "mouse" && !event.button) dragToZoom(chart, event);
  });
  on("pointerout", (chart, event) => event.pointerType === "mouse" && !chart.contains(event.relatedTarget) && stopReading());
  on("focusout", stopReading);
  on("keydown", pressKey);
  on("dblclick", () => changeView({ from: "", to: "" }));
  for (const type of ["resize", "change", "afterprint"]) addEventListener(type, redrawCharts);
}
