//! The lanes of one run. Each draws itself, and says what lies under the pointer.
//!
//! A lane has a `name`, a `key` of colours, an `about` that explains it, and a `height`. `paint` may
//! return a note on its scale. `describe` is given the plot that was last painted.

const COLOURS = { waiting: "#d6402f", working: "#8fd3a0", ink: "#1c2430", level: "#8d6fc4", pale: "#8a97a8" };
const FILES = [
  { name: "heap", title: "Heap", short: "#5b9be6", long: "#1a4fa3", pale: "#a9c9f0" },
  { name: "index", title: "Index", short: "#eda53c", long: "#b35f00", pale: "#f3cf96" },
];
/** How far from a mark, in pixels, the pointer still finds it. */
const REACH = 4;

function lanesOf(run) {
  const files = FILES.map((file, i) => ({ ...file, reads: run.series[READ][i], touches: run.series[TOUCH][i] }));
  const used = files.filter((file) => file.reads.length + file.touches.length > 0);
  const looksAhead = run.series[WINDOW][0].length > 0;
  // One height for the bars of both files, so that the lanes can be compared. Only a few are thicker.
  const rows = Math.max(1, ...files.map((file) => file.reads.rows));
  const rowHeight = rows > 128 ? 128 / rows : Math.min(12, Math.floor(160 / rows));
  return [
    waitLane(run),
    ...used.map((file) => readLane(file, rowHeight)),
    depthLane(run),
    ...(looksAhead ? [pinLane(run), stopLane(run)] : []),
    ...used.map(pageLane),
  ];
}

/** The event of `series` that is nearest to the pointer, if any is within reach, and how far it is. */
function nearest(plot, series, x, verticalDistance = () => 0) {
  let best = { i: -1, distance: REACH };
  series.each(plot.time(x - REACH), plot.time(x + REACH), (i) => {
    const across = Math.max(0, plot.x(series.start[i]) - x, x - plot.x(series.end[i]));
    const distance = Math.hypot(across, verticalDistance(i));
    if (distance < best.distance) best = { i, distance };
  });
  return best;
}

function formatMoment(plot, time) {
  return formatTime(time, plot.timePerPixel, Math.max(time, plot.to));
}

function describeRead(plot, { name, reads }, i) {
  const [first, pages] = [reads.page[i], reads.pages[i]];
  const which = pages > 1 ? `pages ${formatNumber(first)} to ${formatNumber(first + pages - 1)}` : `page ${formatNumber(first)}`;
  const why = reads.ahead[i] ? "by the look-ahead" : "only when the scan needed it";
  const took = formatTime(reads.end[i] - reads.start[i]);
  return `A read of ${name} ${which}, issued at ${formatMoment(plot, reads.start[i])} ${why}. It took ${took}.`;
}

function waitLane(run) {
  const waits = run.series[WAIT];
  return {
    name: "The scan",
    key: { waiting: COLOURS.waiting, working: COLOURS.working },
    about: "Red is time lost: the scan needed a page that had not arrived. Green is time spent on rows, the caller's included.",
    height: 28,
    paint(plot) {
      const [waiting, working] = [COLOURS.waiting, COLOURS.working].map(pixel);
      plot.load(waits).forEach((share, x) => {
        const running = Math.min(1, plot.x(run.end) - x);
        if (running <= 0) return;
        plot.fill(x, x, 0, plot.height, working);
        const height = Math.round((share / running) * plot.height);
        if (height > 0) plot.fill(x, x, 0, height, waiting);
      });
    },
    describe(plot, x) {
      const time = plot.time(x);
      if (time > run.end) return `The scan had ended, at ${formatTime(run.end)}.`;
      for (const [file, series] of waits.entries()) {
        const i = series.before(time) - 1;
        if (i < 0 || series.end[i] < time) continue;
        const took = formatTime(series.end[i] - series.start[i]);
        return `The scan waited ${took} for ${FILES[file].name} page ${formatNumber(series.page[i])}.`;
      }
      return "The scan was working.";
    },
  };
}

function readLane(file, sharedHeight) {
  const { reads } = file;
  const rowHeight = reads.rows <= 7 ? Math.max(4, sharedHeight) : sharedHeight;
  return {
    name: `${file.title} reads`,
    key: reads.length > 0 ? { "one page": file.short, several: file.long } : {},
    about: "Each bar is one read, from its issue until the scan saw that it had ended. Bars above one another are in flight together, and share their wait.",
    height: Math.max(28, Math.ceil(reads.rows * rowHeight)),
    paint(plot) {
      // Bars too thin for a gap between them are told apart by shade.
      const [short, long] = [file.short, file.long].map((colour) => [pixel(colour), pixel(rowHeight < 3 ? `${colour}b9` : colour)]);
      const thickness = rowHeight >= 3 ? rowHeight - 1 : rowHeight;
      reads.each(plot.from, plot.to, (i) => {
        const [left, right, bottom] = [plot.x(reads.start[i]), plot.x(reads.end[i]), reads.row[i] * rowHeight];
        const gap = right - left >= 12 ? 2 : right - left >= 3 ? 1 : 0;
        plot.fill(left, right - gap, bottom, bottom + thickness, (reads.pages[i] > 1 ? long : short)[reads.row[i] % 2]);
      });
      return reads.length === 0 ? "none: all were cached" : plot.height > 40 ? `up to ${formatNumber(reads.rows)} at once` : "";
    },
    describe(plot, x, y) {
      const { i } = nearest(plot, reads, x, (i) => Math.max(0, Math.abs(y - (reads.row[i] + 0.5) * rowHeight) - rowHeight / 2));
      return i < 0 ? "No read here." : describeRead(plot, file, i);
    },
  };
}

function depthLane(run) {
  const [reads, [window]] = [run.series[READ], run.series[WINDOW]];
  return {
    name: "Depth",
    key: { "in flight": COLOURS.pale, ...(window.length > 0 && { allowed: COLOURS.ink }) },
    about: "How many reads are in flight, and how many the look-ahead allows itself. That doubles with each wait, up to --io-depth, where a scan that is read to its end starts.",
    height: 42,
    paint(plot) {
      const [area, line] = [COLOURS.pale, COLOURS.ink].map(pixel);
      const scale = (plot.height - 1) / run.ioDepth;
      plot.load(reads).forEach((mean, x) => mean > 0.01 && plot.fill(x, x, 0, mean * scale, area));
      plot.peaks(window, window.depth, run.end).forEach((depth, x) => depth > 0 && plot.fill(x, x, depth * scale, 0, line));
      return `0 to ${count(run.ioDepth, "read")}`;
    },
    describe(plot, x) {
      const time = plot.time(x);
      let inFlight = 0;
      reads.forEach((series) => series.each(time, time, () => inFlight++));
      const depth = time <= run.end && window.depth[window.before(time) - 1];
      return `${count(inFlight, "read")} in flight${depth ? `, of ${formatNumber(depth)} allowed` : ", and no look-ahead"}.`;
    },
  };
}

function pinLane(run) {
  const [window] = run.series[WINDOW];
  const most = window.pinned.reduce((a, b) => Math.max(a, b), 1);
  return {
    name: "Pinned ahead",
    key: {},
    about: "Pages that the look-ahead holds in the pool, read or on their way, until the scan has used them. It may take a quarter of the pool.",
    height: 30,
    paint(plot) {
      const area = pixel(COLOURS.level);
      plot.peaks(window, window.pinned, run.end).forEach((pinned, x) => pinned > 0 && plot.fill(x, x, 0, (pinned / most) * plot.height, area));
      return `0 to ${count(most, "page")}`;
    },
    describe(plot, x) {
      const pinned = plot.time(x) <= run.end ? window.pinned[window.before(plot.time(x)) - 1] : 0;
      return `${count(pinned ?? 0, "page")} pinned ahead of the scan.`;
    },
  };
}

function stopLane(run) {
  const stops = [
    { kind: PAUSE, name: "pause", colour: "#5b6675", what: "paused: it could not go on until the scan or the index caught up" },
    { kind: YIELD, name: "yield", colour: "#0f9aa8", what: "yielded: rows were ready, and might have been the last wanted" },
    { kind: RESET, name: "reset", colour: "#c2378f", what: "was reset: what it had queued was thrown away" },
  ];
  const rowHeight = 9;
  const bottom = (row) => (stops.length - 1 - row) * rowHeight;
  return {
    name: "Look-ahead stops",
    key: Object.fromEntries(stops.map((stop) => [stop.name, stop.colour])),
    about: "Moments when the look-ahead stopped naming pages. From the top: pauses, yields and resets.",
    height: stops.length * rowHeight,
    paint(plot) {
      stops.forEach((stop, row) => {
        const colour = pixel(stop.colour);
        for (const series of run.series[stop.kind]) {
          series.each(plot.from, plot.to, (i) => {
            const x = plot.x(series.end[i]);
            plot.fill(x - 1, x + 1, bottom(row), bottom(row) + rowHeight, colour);
          });
        }
      });
    },
    describe(plot, x, y) {
      const found = stops.flatMap((stop, row) =>
        run.series[stop.kind].map((series, file) => {
          const offRow = Math.abs(y - bottom(row) - rowHeight / 2) / rowHeight;
          return { stop, series, file, ...nearest(plot, series, x, () => offRow) };
        }),
      );
      const { stop, series, file, i } = found.reduce((a, b) => (b.distance < a.distance ? b : a));
      if (i < 0) return "No stop here.";
      return `At ${formatMoment(plot, series.end[i])} the look-ahead in the ${FILES[file].name} ${stop.what}.`;
    },
  };
}

function pageLane(file) {
  const { reads, touches } = file;
  const height = file.name === "heap" ? 110 : 42;
  // The scale follows the pages in view, so that zooming in shows their order.
  let [low, high] = [0, 0];
  const y = (page) => 1 + ((page - low) / (high - low)) * (height - 2);
  return {
    name: `${file.title} pages`,
    key: { "being read": file.pale, touched: COLOURS.ink },
    about: "Page numbers, from low at the bottom to high at the top. A dot is the scan using a page. A slope means pages in order, whose reads can be combined; a cloud means scattered pages, where only depth helps.",
    height,
    paint(plot) {
      [low, high] = [Infinity, 0];
      const include = (first, pages) => {
        low = Math.min(low, first);
        high = Math.max(high, first + pages);
      };
      reads.each(plot.from, plot.to, (i) => include(reads.page[i], reads.pages[i]));
      touches.each(plot.from, plot.to, (i) => include(touches.page[i], 1));

      const [pale, ink] = [file.pale, COLOURS.ink].map(pixel);
      reads.each(plot.from, plot.to, (i) => {
        plot.fill(plot.x(reads.start[i]), plot.x(reads.end[i]), y(reads.page[i]), y(reads.page[i] + reads.pages[i]), pale);
      });
      const dots = touches.before(plot.to) - touches.before(plot.from);
      const radius = dots > 3000 ? 0 : dots > 200 ? 1 : 1.5;
      touches.each(plot.from, plot.to, (i) => {
        const [x, middle] = [plot.x(touches.end[i]), y(touches.page[i] + 0.5)];
        plot.fill(x - radius, x + radius, middle - radius, middle + radius, ink);
      });
      return low < high ? `${formatNumber(low)} to ${formatNumber(high - 1)}` : "none in view";
    },
    describe(plot, x, at) {
      const touch = nearest(plot, touches, x, (i) => at - y(touches.page[i] + 0.5)).i;
      if (touch >= 0) return `The scan used ${file.name} page ${formatNumber(touches.page[touch])} at ${formatMoment(plot, touches.end[touch])}.`;
      const read = nearest(plot, reads, x, (i) => Math.max(0, y(reads.page[i]) - at, at - y(reads.page[i] + reads.pages[i]))).i;
      return read < 0 ? "No page here." : describeRead(plot, file, read);
    },
  };
}
