// The charts of a run: its rounds, a sustained round, and speed against another count.

// The panel of the figures and, below it, one of the temperature if there are readings. `heat` is a list of [place, degrees].
function withTemperature(plot, range, heat, title) {
  const readings = heat.filter(([, degrees]) => degrees != null);
  const bottom = plot.height - 36;
  if (readings.length) {
    const y = plot.panel(padded(extent(readings.map(([, degrees]) => degrees)), 0.2), bottom - 48, bottom, " °C");
    plot.path("heat", [readings.map(([place, degrees]) => [plot.x(place), y(degrees)])]);
  }
  plot.axis(ticks(plot.across, Math.round(plot.width / 50), 1), bottom, title);
  return plot.panel(range, 8, readings.length ? bottom - 62 : bottom);
}

painters.rounds = ({ rounds, metrics }, width, choice) => {
  const { spread, value, low, high } = metrics[choice];
  const plot = new Plot(width, 250, [0.4, rounds.length + 0.6]);
  const heat = rounds.flatMap((round, i) => [[i + 0.75, round.before], [i + 1.25, round.after]]);
  const y = withTemperature(plot, padded(extent([value, ...spread.flat()])), heat, "round");
  const across = (level) => [[plot.left, y(level)], [plot.right, y(level)]];
  if (low != null) plot.path("band", [[...across(low), ...across(high).reverse()]], "z");
  plot.path("level", [across(value)]);
  const half = Math.min(9, (plot.x(1) - plot.x(0)) * 0.3);
  rounds.forEach((round, i) => {
    if (!spread[i]) return;
    const x = plot.x(i + 1);
    const [least, lower, median, upper, most] = spread[i].map(y);
    const box = [[x - half, lower], [x + half, lower], [x + half, upper], [x - half, upper], [x - half, lower]];
    plot.path(round.throttled ? "box doubt dashed" : "box", [box, [[x, least], [x, lower]], [[x, upper], [x, most]]]);
    plot.marks(round.throttled ? "outline doubt" : "dots large", round.throttled ? "ring" : "dot", [[x, median]]);
    const [p5, , p50, , p95] = spread[i].map(figure);
    plot.readable(x, median, () =>
      lines(
        `round ${i + 1}: ${p50}`,
        p5 !== p95 && `nine calls in ten: ${p5} to ${p95}`,
        round.throttled && "throttled",
        !round.counted && "left out of the result",
        round.after != null && `${round.after.toFixed(1)} °C after it`,
        round.status && `thermal status ${round.status}`,
      ),
    );
  });
  return plot;
};

painters.sustained = ({ points }, width) => {
  const plot = new Plot(width, 250, [0, points.at(-1).time_s * 1.03]);
  const heat = points.map((point) => [point.time_s, point.temperature]);
  const y = withTemperature(plot, padded(extent(points.map((point) => point.value))), heat, "seconds under load");
  const place = (point) => [plot.x(point.time_s), y(point.value)];
  plot.path("line", [points.map(place)]);
  plot.marks("dots large", "dot", points.filter((point) => !point.thermal_status).map(place));
  plot.marks("outline doubt", "ring", points.filter((point) => point.thermal_status).map(place));
  for (const point of points) {
    plot.readable(...place(point), () =>
      lines(
        `${figure(point.value)} at ${Math.round(point.time_s)} s`,
        point.temperature != null && `${point.temperature.toFixed(1)} °C`,
        point.thermal_status && `thermal status ${point.thermal_status}`,
      ),
    );
  }
  return plot;
};

painters.tradeoff = ({ points, x: title }, width) => {
  const plot = new Plot(width, 200, padded(extent(points.map((point) => point.x[0])), 0.14));
  const y = plot.panel(padded(extent(points.map((point) => point.y)), 0.18), 12, 164);
  plot.axis(ticks(plot.across, Math.round(width / 60)), 164, title);
  const inside = (value) => Math.min(plot.right, Math.max(plot.left, plot.x(value)));
  const shown = points.filter(({ labels }) => matches(labels));
  const marks = shown.map((point) => [inside(point.x[0]), y(point.y) + 4]);
  const letters = [];
  const clear = ([a, b], others, gap) => others.every(([c, d]) => Math.abs(a - c) > gap || Math.abs(b - d) > gap);
  for (const point of shown) {
    const [x, low, high] = point.x.map(inside);
    const at = y(point.y);
    plot.path("line", [[[low, at], [high, at]]]);
    plot.marks(point.star ? "solid good" : "dots large", point.star ? "star" : "dot", [[x, at]]);
    // A letter takes the first corner that no other letter has, and if it can, one that no mark has.
    const corners = [[10, -6], [-10, -6], [10, 14], [-10, 14]].map(([right, down]) => [x + right, at + down]);
    const open = corners.filter((corner) => clear(corner, letters, 14));
    const free = open.find((corner) => clear(corner, marks, 9)) ?? open[0];
    if (free) plot.text(point.key, ...free, "middle", "name");
    if (free) letters.push(free);
    plot.readable(x, at, () => `(${point.key}) ${point.text}`);
  }
  return plot;
};
