// The chart of a series over time. All of them share one zoom.

const texts = JSON.parse(byId("texts")?.textContent ?? "[]");
const [HOUR, DAY] = [3600, 86400];
const stamp = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16);
const moment = (seconds) => stamp(seconds).replace("T", " ");
const middle = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

// A date with no time means the whole of that day.
function zoomBound(name) {
  const text = view.get(name) ?? "";
  if (!/^\d{4}-\d\d-\d\d(T\d\d:\d\d)?$/.test(text)) return null;
  return Date.parse(text.includes("T") ? `${text}Z` : `${text}T${name === "to" ? "23:59" : "00:00"}Z`) / 1000 || null;
}

function zoom(from, to) {
  const sound = to - from >= 120 && to - from < 36500 * DAY;
  if (sound) changeView({ from: stamp(from), to: stamp(to) });
}

function zoomByKey(plot, key) {
  const factor = { "+": 0.5, "=": 0.5, "-": 2, 0: 0 }[key];
  if (factor === undefined) return false;
  const [from, to] = plot.across;
  const centre = plot.points[plot.reading] ? timeAt(plot, plot.points[plot.reading].x) : (from + to) / 2;
  factor ? zoom(centre - (centre - from) * factor, centre + (to - centre) * factor) : changeView({ from: "", to: "" });
  return true;
}

function timeAt({ across: [from, to], left, right }, x) {
  return from + (Math.min(Math.max(x - left, 0), right - left) / (right - left)) * (to - from);
}

function dragToZoom(chart, down) {
  const plot = plots.get(chart);
  const { left } = chart.getBoundingClientRect();
  const ends = (event) => extent([down.clientX - left, event.clientX - left]);
  const shade = plot.add("rect", "band", { y: 0, height: plot.height, width: 0 });
  const dragging = new AbortController();
  const move = (event) => {
    const [from, to] = ends(event);
    shade.setAttribute("x", from);
    shade.setAttribute("width", to - from);
  };
  const release = (event) => {
    dragging.abort();
    shade.remove();
    const [from, to] = ends(event);
    if (to - from > 8) zoom(timeAt(plot, from), timeAt(plot, to));
  };
  addEventListener("pointermove", move, { signal: dragging.signal });
  addEventListener("pointerup", release, { signal: dragging.signal });
}

function dateTicks([from, to], most) {
  const rough = (to - from) / most;
  if (rough > 14 * DAY) {
    const months = [1, 2, 3, 6, 12, 24, 60, 120].find((each) => each * 30.4 * DAY >= rough) ?? 1200;
    const year = new Date(from * 1000).getUTCFullYear();
    const times = Array.from({ length: most + 13 }, (_, n) => Date.UTC(year, n * months) / 1000);
    return times.filter((time) => time >= from && time <= to).map((time) => [time, stamp(time).slice(0, 7)]);
  }
  const step = [60, 600, HOUR, 3 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY].find((each) => each >= rough);
  const times = Array.from({ length: most + 1 }, (_, n) => (Math.ceil(from / step) + n) * step);
  return times.filter((time) => time <= to).map((time) => [time, step < DAY ? moment(time).slice(5) : stamp(time).slice(0, 10)]);
}

// The nights on which a series that keeps a pace has neither a figure nor a failure.
function silentNights(times, failures, until) {
  const gaps = times.slice(1).map((time, i) => time - times[i]).filter((gap) => gap > 6 * HOUR);
  if (gaps.length < 3) return [];
  const pace = Math.max(middle(gaps), DAY);
  const known = [...times, ...failures, ...(until ? [until + pace * 0.6] : [])].sort((a, b) => a - b);
  return known.slice(1).flatMap((next, i) => {
    const missed = Math.min(Math.round((next - known[i]) / pace) - 1, 1000);
    return Array.from({ length: Math.max(missed, 0) }, (_, n) => known[i] + (n + 1) * pace);
  });
}

// The heights to show. A lone night that is far from the others is left off the scale, so that it cannot flatten the chart.
function heights(values, levels, others) {
  const usual = values.length < 5 ? values : values.slice(2).map((value, i) => middle([values[i], values[i + 1], value]));
  const [low, high] = extent(usual.length ? [...usual, ...levels] : others);
  if (!(low <= high)) return [0, 1];
  const reach = Math.max(1.5 * (high - low), 0.25 * Math.abs(high));
  const within = (value) => value != null && value >= low - reach && value <= high + reach;
  return padded(extent([low, high, ...values.filter(within), ...others.filter(within)]));
}

painters.history = (data, width) => {
  let clock = 0;
  const times = data.time.map((step) => (clock += step));
  const failures = data.failed.map(([time]) => time);
  const [first, last] = extent([...times, ...failures, data.stale_at]);
  const margin = (last - first) * 0.02 || DAY;
  const from = zoomBound("from") ?? Math.min(first - margin, (zoomBound("to") ?? Infinity) - DAY);
  const plot = new Plot(width, 200, [from, Math.max(zoomBound("to") ?? last + margin, from + 60)]);
  const [top, bottom] = [20, 166];
  const inView = (time) => time >= plot.across[0] && time <= plot.across[1];
  const [hot, conditions] = [new Set(data.throttled), new Map(data.conditions)];
  const shown = [...times.keys()].filter((i) => inView(times[i]));
  const cool = shown.filter((i) => !hot.has(i));
  const levels = data.levels.filter(([start, end]) => end >= plot.across[0] && start <= plot.across[1]);
  const others = shown.flatMap((i) => (hot.has(i) ? [data.value[i]] : [data.low[i], data.high[i]]));
  const range = heights(cool.map((i) => data.value[i]), levels.flatMap((level) => level.slice(2)), others);
  const y = shown.length ? plot.panel(range, top, bottom) : () => bottom;
  if (!shown.length) plot.text("No figure in these dates", width / 2, 90);
  plot.axis(dateTicks(plot.across, Math.max(2, Math.floor(width / 95))), bottom + 14);
  const place = (i, values = data.value) => [plot.x(times[i]), y(values[i])];
  const silent = silentNights(times, failures, data.stale_at).filter(inView);

  // The line breaks where a night has no figure, and leaves out what is off the scale.
  const fits = (i) => data.value[i] >= range[0] && data.value[i] <= range[1];
  const breaks = [...silent, ...failures].sort((a, b) => b - a);
  const stretches = [[]];
  for (const i of cool.filter(fits)) {
    while (breaks.at(-1) < times[i]) stretches.push([]), breaks.pop();
    stretches.at(-1).push(i);
  }
  const bounded = stretches.map((each) => each.filter((i) => data.low[i] != null && data.high[i] != null));
  const outline = (each) => [...each.map((i) => place(i, data.high)), ...each.map((i) => place(i, data.low)).reverse()];
  plot.path("band", bounded.map(outline), "z");
  plot.path("line", stretches.map((each) => each.map((i) => place(i))));
  plot.marks(cool.length > 120 ? "dots small" : "dots", "dot", cool.filter(fits).map((i) => place(i)));
  plot.marks("outline doubt", "ring", shown.filter((i) => hot.has(i) && fits(i)).map((i) => place(i)));
  const beyond = (above) => shown.filter((i) => !fits(i) && data.value[i] > range[1] === above).map((i) => place(i));
  plot.marks("outline doubt", "up", beyond(true));
  plot.marks("outline doubt", "down", beyond(false));
  const along = ([start, end, begins, ends]) =>
    [Math.max(start, plot.across[0]), Math.min(end, plot.across[1])].map((time) => [
      plot.x(time),
      y(begins + ((ends - begins) * (time - start)) / (end - start || 1)),
    ]);
  if (shown.length) plot.path("level", levels.map(along));

  for (const i of shown) {
    plot.readable(...place(i), () =>
      lines(
        `${data.value[i]}${data.low[i] == null ? "" : ` (${data.low[i]} to ${data.high[i]})`}`,
        moment(times[i]),
        data.commit[i] && `commit ${texts[data.commit[i]]}`,
        hot.has(i) && "throttled, so not judged",
        conditions.has(i) && texts[conditions.get(i)],
        !fits(i) && "off the scale",
      ),
    );
  }
  // What has no value sits along the edges.
  const atEdge = (style, shape, height, events) => {
    const visible = events.filter(([time]) => inView(time));
    plot.marks(style, shape, visible.map(([time]) => [plot.x(time), height]));
    for (const [time, text] of visible) plot.readable(plot.x(time), height, () => lines(text, moment(time)));
  };
  atEdge("outline quiet silent", "tick", bottom + 8, silent.map((time) => [time, "no result"]));
  atEdge("outline bad", "cross", bottom + 8, data.failed.map(([time, text]) => [time, `failed, ${texts[text]}`]));
  for (const [time, kind, text] of data.marks.filter(([time]) => inView(time))) {
    plot.path(`rule ${kind}`, [[[plot.x(time), 8], [plot.x(time), bottom]]]);
    atEdge(`solid ${kind}`, "down", 7, [[time, text]]);
  }
  return plot;
};
