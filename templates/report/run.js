function roundsChart(rounds, metric) {
  const drawn = [...rounds.keys()].filter((i) => metric.spread[i]);
  const boxes = (hot) => {
    const chosen = drawn.filter((i) => rounds[i].throttled === hot);
    const at = (place) => chosen.map((i) => metric.spread[i][place]);
    return {
      type: "box",
      x: chosen.map((i) => i + 1),
      lowerfence: at(0), q1: at(1), median: at(2), q3: at(3), upperfence: at(4),
      width: 0.5,
      line: { color: color(hot ? "suspected" : "value"), width: 1.3 },
      fillcolor: "rgba(0,0,0,0)",
      hoverinfo: "skip",
    };
  };
  const describe = (i) => {
    const [low, , median, , high] = metric.spread[i].map(figure);
    return [
      `round ${i + 1}: <b>${median}</b>`,
      low !== high && `nine calls in ten: ${low} to ${high}`,
      rounds[i].throttled && "throttled",
      !rounds[i].counted && "left out of the result",
      rounds[i].status && `thermal status ${rounds[i].status}`,
    ].filter(Boolean).join("<br>");
  };
  const medians = {
    x: drawn.map((i) => i + 1),
    y: drawn.map((i) => metric.spread[i][2]),
    text: drawn.map(describe),
    hoverinfo: "text",
    mode: "markers",
    marker: { size: 6, color: drawn.map((i) => color(rounds[i].throttled ? "suspected" : "value")) },
  };
  const across = { xref: "paper", x0: 0, x1: 1, layer: "below" };
  const shapes = [{ ...across, type: "line", y0: metric.value, y1: metric.value, line: { color: color("ink"), width: 1 } }];
  if (metric.low != null) {
    shapes.push({ ...across, type: "rect", y0: metric.low, y1: metric.high, fillcolor: color("band"), line: { width: 0 } });
  }
  return {
    traces: [boxes(false), boxes(true), medians].filter((trace) => trace.x.length),
    shapes,
    name: metric.name,
    xaxis: { title: { text: "round" }, range: [0.4, rounds.length + 0.6], dtick: Math.ceil(rounds.length / 12) },
    heat: rounds.flatMap((round, i) => [[i + 0.75, round.before], [i + 1.25, round.after]]),
  };
}

function sustainedChart(timeline) {
  const speed = {
    x: timeline.map((point) => point.time_s),
    y: timeline.map((point) => point.value),
    text: timeline.map((p) => `<b>${figure(p.value)}</b>${p.thermal_status ? `<br>thermal status ${p.thermal_status}` : ""}`),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: color("value"), width: 1.3 },
    marker: { size: 6, color: timeline.map((point) => color(point.thermal_status ? "suspected" : "value")) },
  };
  return {
    traces: [speed],
    shapes: [],
    name: timeline[0].metric,
    xaxis: { title: { text: "seconds under load" }, rangemode: "tozero" },
    heat: timeline.map((point) => [point.time_s, point.temperature]),
  };
}

drawWhenNear((chart, data, card) => {
  const { traces, shapes, name, xaxis, heat } = data.timeline.length
    ? sustainedChart(data.timeline)
    : roundsChart(data.rounds, data.metrics[card.querySelector("select").selectedIndex]);
  const readings = heat.filter(([, degrees]) => degrees != null);
  const layout = {
    shapes,
    xaxis: axis({ ...xaxis, showgrid: false, anchor: readings.length ? "y2" : "y" }),
    yaxis: axis({ title: { text: plain(name) }, domain: [readings.length ? 0.3 : 0, 1] }),
  };
  if (readings.length) {
    layout.yaxis2 = axis({ title: { text: "°C" }, domain: [0, 0.22], nticks: 4 });
    traces.push({
      x: readings.map(([place]) => place),
      y: readings.map(([, degrees]) => degrees),
      yaxis: "y2",
      mode: "lines+markers",
      line: { color: color("regression"), width: 1.3 },
      marker: { size: 3 },
      hovertemplate: "%{y:.1f} °C<extra></extra>",
    });
  }
  plot(chart, traces, layout);
});
