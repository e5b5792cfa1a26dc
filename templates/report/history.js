const texts = JSON.parse(document.getElementById("texts").textContent);
const stamp = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");
const DAY = 86400;

// One closed shape for each stretch of runs that have an interval.
function band(x, low, high) {
  const shape = { x: [], y: [] };
  let stretch = [];
  for (let i = 0; i <= low.length; i++) {
    if (low[i] != null && high[i] != null) {
      stretch.push(i);
    } else if (stretch.length) {
      const back = [...stretch].reverse();
      shape.x = shape.x.concat(stretch.map((j) => x[j]), back.map((j) => x[j]), [null]);
      shape.y = shape.y.concat(stretch.map((j) => high[j]), back.map((j) => low[j]), [null]);
      stretch = [];
    }
  }
  return { ...shape, mode: "lines", fill: "toself", fillcolor: color("band"), line: { width: 0 }, hoverinfo: "skip" };
}

drawWhenNear((chart, data) => {
  let clock = 0;
  const times = data.time.map((step) => (clock += step));
  const x = times.map(stamp);
  const hot = new Set(data.throttled);
  const tone = (kind) => color(kind) || color("quiet");
  const describe = (i) =>
    [
      `<b>${data.value[i]}</b>${data.low[i] == null ? "" : ` (${data.low[i]} to ${data.high[i]})`}`,
      x[i].slice(0, 16),
      data.commit[i] && `commit ${plain(texts[data.commit[i]].slice(0, 12))}`,
      hot.has(i) && "throttled, so not judged",
    ].filter(Boolean).join("<br>");
  const runs = (indices, more) => ({
    x: indices.map((i) => x[i]),
    y: indices.map((i) => data.value[i]),
    text: indices.map(describe),
    hoverinfo: "text",
    ...more,
  });
  // Failures and changes have no value, so they sit on an axis of their own, along the edges.
  const events = (list, height, marker, label) => ({
    x: list.map(([time]) => stamp(time)),
    y: list.map(() => height),
    text: list.map((event) => `${wrapped(label(event))}<br>${stamp(event[0]).slice(0, 16)}`),
    hoverinfo: "text",
    mode: "markers",
    yaxis: "y2",
    marker,
  });
  const cool = [...x.keys()].filter((i) => !hot.has(i));
  const pick = (values) => (values.length ? cool.map((i) => values[i]) : []);
  const traces = [
    band(pick(x), pick(data.low), pick(data.high)),
    runs(cool, {
      mode: "lines+markers",
      line: { color: color("value"), width: 1 },
      marker: { size: x.length > 120 ? 2.5 : 4 },
    }),
    runs([...hot], { mode: "markers", marker: { symbol: "circle-open", size: 7, color: color("suspected") } }),
    {
      x: data.levels.flatMap(([start, end]) => [stamp(start), stamp(end), null]),
      y: data.levels.flatMap(([, , first, last]) => [first, last, null]),
      mode: "lines",
      line: { color: color("ink"), width: 1.5 },
      hoverinfo: "skip",
    },
    events(data.failed, 0.035, { symbol: "x", size: 8, color: color("regression") }, (e) => `failed, ${texts[e[1]]}`),
    events(data.marks, 0.97, { symbol: "triangle-down", size: 10, color: data.marks.map((m) => tone(m[1])) }, (e) => e[2]),
  ];

  const heights = [...data.value, ...data.low, ...data.high].filter((value) => value != null);
  const [lowest, highest] = [Math.min, Math.max].map((end) => heights.reduce((a, b) => end(a, b)));
  const room = Math.max((highest - lowest) * 0.14, Math.abs(highest) * 0.01) || 1;
  const first = Math.min(times[0], data.failed[0]?.[0] ?? clock);
  const last = Math.max(clock, data.failed.at(-1)?.[0] ?? clock, data.stale_at ?? clock);
  const margin = (last - first) * 0.02 || DAY;
  plot(chart, traces, {
    xaxis: axis({ type: "date", showgrid: false, range: [stamp(first - margin), stamp(last + margin)] }),
    yaxis: axis({ range: [lowest - room, highest + room], nticks: 6 }),
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: data.marks.map(([time, kind]) => ({
      type: "line", x0: stamp(time), x1: stamp(time), yref: "paper", y0: 0, y1: 0.97,
      line: { color: tone(kind), width: 1, dash: "dot" },
    })),
  });
});
