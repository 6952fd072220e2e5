// The chart of one asset. Only the rows in `state.range` are plotted, so that each axis fits them.
const MAX_MARKER_COUNT = 400;
const toDate = (time) => new Date(time * 1000).toISOString();
const parseDate = (text) => Date.parse(`${text.replace(" ", "T")}Z`) / 1000;
const getEnd = (row) => row.start + state.interval.duration;
const getMidpoint = (row) => row.start + state.interval.duration / 2;

// Plotly does not parse CSS variables, so each is resolved for the current colour scheme.
function resolveColor(name, opacity = 1) {
  $("chart").style.color = `var(--${name})`;
  return getComputedStyle($("chart")).color.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
}

// One filled path per series, because a year of hourly bars would be thousands of SVG elements.
function createBars(rows, getBounds, color, options) {
  const inset = rows.length > MAX_MARKER_COUNT ? 0 : state.interval.duration * 0.1, x = [], y = [];
  for (const row of rows) {
    const [low, high] = getBounds(row), left = toDate(row.start + inset), right = toDate(getEnd(row) - inset);
    x.push(left, left, right, right);
    y.push(low, high, high, low);
  }
  // The path returns along the lower bounds, so the segments between bars enclose no area.
  const lowerIndices = [...x.keys()].filter((index) => index % 4 === 0 || index % 4 === 3).reverse();
  return {
    x: x.concat(lowerIndices.map((index) => x[index])), y: y.concat(lowerIndices.map((index) => y[index])),
    mode: "none", fill: "toself", fillcolor: color, line: { simplify: false }, hoverinfo: "skip", showlegend: false, ...options,
  };
}

function createTraces(rows) {
  const x = rows.map((row) => toDate(getMidpoint(row))), getColumn = (name) => rows.map((row) => row[name] ?? null);
  const createLine = (name, column, color, width, options) => ({
    name, x, y: getColumn(column), mode: rows.length > 1 ? "lines" : "markers", line: { color, width }, hoverinfo: "skip", ...options,
  });
  const maxCount = getExtent(getColumn("count"))[1], hasPrices = rows.some((row) => row.last_price);
  // The confidence interval of a few posts spans the whole axis, so it starts hidden for sparse assets.
  const isSparse = state.rows.filter((row) => row.high - row.low > 1).length > state.rows.length / 4;
  return [
    createBars(rows, (row) => [row.low, row.high], resolveColor("c0", 0.13), { name: "95% CI", showlegend: true, visible: isSparse ? "legendonly" : true }),
    {
      name: "Value", x, y: getColumn("value"), hoverinfo: "skip", mode: rows.length > MAX_MARKER_COUNT ? "lines" : "markers",
      line: { color: resolveColor("c0", 0.25), width: 1 },
      marker: { color: resolveColor("c0", 0.45), opacity: 1, line: { width: 0 }, size: rows.map((row) => 2 + 6 * Math.sqrt(row.count / maxCount)) },
    },
    createLine("Smoothed", "smoothed", resolveColor("c0"), rows.length > MAX_MARKER_COUNT ? 1.2 : 2.4),
    createLine("Price", "last_price", resolveColor("c2"), 1.6, { yaxis: "y5", visible: hasPrices }),
    createLine("Z-score", "z_score", resolveColor("c3"), 1.5, { yaxis: "y2", showlegend: false }),
    createBars(rows, (row) => [0, row.bullish ?? 0], resolveColor("positive", 0.75), { name: "Bullish", yaxis: "y3" }),
    createBars(rows, (row) => [0, -row.bearish], resolveColor("negative", 0.75), { name: "Bearish", yaxis: "y3" }),
    createBars(rows, (row) => [0, row.count], resolveColor("c5", 0.7), { name: "Posts", yaxis: "y4" }),
  ].map((trace, index) => ({ ...trace, uid: `trace-${index}` }));
}

function createShade(start, end, fillcolor) {
  return { type: "rect", x0: toDate(start), x1: toDate(end), yref: "paper", y0: 0, y1: 1, fillcolor, line: { width: 0 }, layer: "below" };
}

function createLayout(rows) {
  const gridcolor = resolveColor("rule", 0.6), muted = resolveColor("muted"), selected = state.selectedRow;
  const createAxis = (domain, options) => ({ domain, fixedrange: true, gridcolor, zerolinecolor: resolveColor("muted", 0.6), nticks: 4, ...options });
  const inSampleRows = rows.filter((row) => row.in_sample), hasPrices = rows.some((row) => row.last_price);
  const zScoreLimit = Math.max(3, 1.05 * getExtent(rows.map((row) => Math.abs(row.z_score)))[1]);
  const shapes = [createShade(selected.start, getEnd(selected), resolveColor("ink", 0.14))];
  if (inSampleRows.length) shapes.push(createShade(inSampleRows[0].start, getEnd(inSampleRows.at(-1)), resolveColor("c4", 0.1)));
  $("sample").hidden = !inSampleRows.length;
  return {
    margin: { l: 40, r: hasPrices ? 48 : 8, t: $("chart").clientWidth < 480 ? 48 : 28, b: 36, autoexpand: false }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 11, color: muted }, hovermode: false, shapes,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemdoubleclick: false, uirevision: "constant" },
    xaxis: { type: "date", range: state.range.map(toDate), anchor: "y4", gridcolor },
    yaxis: createAxis([0.52, 1], { nticks: 7, tickformat: "+.2~f", labelalias: { "+0": "0" }, rangemode: "tozero" }),
    yaxis2: createAxis([0.35, 0.47], { range: [-zScoreLimit, zScoreLimit], tickvals: [-2, 2], ticktext: ["−2", "+2"] }),
    yaxis3: createAxis([0.16, 0.3], { range: [-1, 1], tickvals: [-1, 0, 1], ticktext: ["100%", "0", "100%"] }),
    yaxis4: createAxis([0, 0.11], { rangemode: "tozero", nticks: 3 }),
    yaxis5: { overlaying: "y", side: "right", tickmode: "auto", fixedrange: true, showgrid: false, zeroline: false, visible: hasPrices, tickfont: { color: resolveColor("c2") } },
    annotations: [["Z-score", 0.47], ["Bullish (up) and bearish (down) posts", 0.3], ["Posts", 0.11]].map(([text, y]) => ({
      text, y, x: 0, xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false, font: { color: resolveColor("ink") },
    })),
  };
}

async function drawChart() {
  const rows = state.rows.filter((row) => getEnd(row) > state.range[0] && row.start < state.range[1]), chart = $("chart");
  await Plotly.react(chart, createTraces(rows), createLayout(rows), { displayModeBar: false, responsive: true, doubleClick: false, showTips: false });
  chart.removeAllListeners("plotly_relayout");
  chart.on("plotly_relayout", (update) => {
    if (Object.keys(update).some((key) => key.startsWith("xaxis.range"))) setRange(chart.layout.xaxis.range.map(parseDate));
  });
}

// All panels share one readout, so the pointer is mapped to a row here instead of by each trace's hover.
function findRowAtPointer(event) {
  const { margin } = $("chart").layout, box = $("chart").getBoundingClientRect(), [start, end] = state.range;
  const time = start + ((end - start) * (event.clientX - box.x - margin.l)) / (box.width - margin.l - margin.r);
  return state.rows.reduce((a, b) => (Math.abs(getMidpoint(a) - time) <= Math.abs(getMidpoint(b) - time) ? a : b));
}
