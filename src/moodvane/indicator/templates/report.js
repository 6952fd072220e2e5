// The selection of the interval length, asset, time range and row, and the text about them.
const intervals = JSON.parse($("data").textContent);
const RANGE_DAYS = { "1D": 1, "1W": 7, "1M": 30, "3M": 91, "1Y": 365, All: Infinity };
const MAX_INITIAL_INTERVAL_COUNT = 200;
const formatPeriod = (row) => `in the ${state.interval.period} from ${formatTime(row.start)}`;
const formatEstimate = (row) => `${formatSigned(row.value)} (95% CI ${formatSigned(row.low)} to ${formatSigned(row.high)})`;

async function loadInterval(name) {
  const bytes = Uint8Array.from(atob(intervals[name].payload), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const interval = { ...intervals[name], ...(await new Response(stream).json()), name };
  for (const { start } of interval.series) {
    for (let index = 1; index < start.length; index++) start[index] += start[index - 1];
  }
  interval.end = getExtent(interval.series.map((series) => series.start.at(-1)))[1] + interval.duration;
  interval.summaries = interval.series.map((series) => summarizeSeries(series, interval));
  return interval;
}

async function selectInterval(name, asset = state.series?.asset) {
  markPressed($("intervals"), name);
  const interval = await loadInterval(name);
  if ($("intervals").querySelector("[aria-pressed=true]").value !== name) return; // A later click superseded it.
  state.interval = interval;
  $("duplicates").textContent = formatNumber(interval.duplicateCount);
  $("capped").textContent = interval.cappedCount === null ? "no authors" : formatNumber(interval.cappedCount);
  selectSeries(interval.series.find((series) => series.asset === asset) ?? (getSortedSummaries()[0] ?? interval.summaries[0]).series);
  renderOverview();
}

function selectSeries(series) {
  const columns = Object.entries(series).filter(([, values]) => Array.isArray(values));
  state.series = series;
  state.rows = series.start.map((_, index) => Object.fromEntries(columns.map(([name, values]) => [name, values[index]])));
  // The fragment keeps the selection when the page is reloaded after another run.
  history.replaceState(null, "", `#${new URLSearchParams({ interval: state.interval.name, asset: series.asset })}`);
  $("asset").textContent = series.asset;
  $("truncated").hidden = state.rows.length === series.row_count;
  renderLatestRow(state.rows.at(-1));
  renderSpikes();
  if ($("lags")) renderLags();
  renderSelectedRow(state.rows.at(-1));
  renderRanges();
}

function renderLatestRow(row) {
  const tiles = [
    ["Smoothed", formatSigned(row.smoothed), getSignClass(row.smoothed)],
    ["Change", formatSigned(row.change), getSignClass(row.change)],
    ["Z-score", formatSigned(row.z_score, 1), getSignClass(row.z_score)],
    ["Bullish", formatPercent(row.bullish), "positive"],
    ["Bearish", formatPercent(row.bearish), "negative"],
    row.last_price ? ["Price", formatNumber(row.last_price), ""] : ["Posts", formatNumber(row.count), ""],
  ];
  $("tiles").replaceChildren();
  for (const [name, text, className] of tiles) {
    const tile = appendElement($("tiles"), "div");
    appendElement(tile, "dt", {}, name);
    appendElement(tile, "dd", { class: className }, text);
  }
  $("summary").textContent = `Latest value: ${formatEstimate(row)}, from ${formatCount(row.count, "post")} ${formatPeriod(row)}.`;
}

function renderRanges() {
  const { duration } = state.interval, start = state.rows[0].start, end = getEnd(state.rows.at(-1));
  const ranges = Object.entries(RANGE_DAYS)
    .filter(([name, days]) => name === "All" || (days * DAY >= 7 * duration && days * DAY < end - start))
    .map(([name, days]) => [[Math.max(start, end - days * DAY), end], name]);
  $("ranges").replaceChildren();
  for (const [range, name] of ranges) appendElement($("ranges"), "button", { value: name }, name).onclick = () => setRange(range, name);
  const countRows = ([rangeStart]) => state.rows.filter((row) => row.start >= rangeStart).length;
  setRange(...(ranges.findLast(([range]) => countRows(range) <= MAX_INITIAL_INTERVAL_COUNT) ?? ranges[0]));
}

function setRange(range, name) {
  state.range = range;
  markPressed($("ranges"), name);
  drawChart();
}

function renderSpikes() {
  $("spikes").replaceChildren();
  for (const [, start, isAbove] of state.interval.spikes.filter(([asset]) => asset === state.series.asset)) {
    const row = state.rows.find((candidate) => candidate.start === start);
    const title = `${formatSigned(row.value)}, ${isAbove ? "above" : "below"} the median`;
    if (!$("spikes").firstChild) appendElement($("spikes"), "span", { class: "muted" }, "Largest spikes:");
    appendElement($("spikes"), "button", { value: start, title }, `${isAbove ? "▲" : "▼"} ${formatTime(start)}`).onclick = () => selectRow(row);
  }
}

function renderLags() {
  const { correlations } = state.interval, body = $("lags").tBodies[0];
  const { summary, lags } = correlations.find(({ asset }) => asset === state.series.asset) ?? correlations.at(-1);
  $("correlation-summary").textContent = summary;
  $("lags").hidden = !lags.length;
  body.replaceChildren();
  for (const lag of lags) {
    const row = appendElement(body, "tr", { class: lag.clear ? "clear" : "" });
    const cells = [lag.label, formatSigned(lag.correlation), `${formatSigned(lag.low)} to ${formatSigned(lag.high)}`, formatNumber(lag.pairs)];
    for (const cell of cells) appendElement(row, "td", {}, cell);
  }
}

function renderReadout(row) {
  $("readout").textContent = [
    formatTime(row.start),
    `value ${formatEstimate(row)}`,
    `smoothed ${formatSigned(row.smoothed)}`,
    `z-score ${formatSigned(row.z_score, 1)}`,
    `${formatCount(row.count, "post")}: ${formatPercent(row.bullish)} bullish, ${formatPercent(row.bearish)} bearish`,
    ...(row.last_price ? [`price ${formatNumber(row.last_price)}`] : []),
    `model ${row.model_version}`,
  ].join(" · ");
}

function renderSelectedRow(row) {
  state.selectedRow = row;
  renderReadout(row);
  markPressed($("spikes"), row.start);
  $("selected").textContent = `${state.series.asset} ${formatPeriod(row)}`;
  const posts = state.interval.posts.filter(([asset, start]) => asset === state.series.asset && start === row.start);
  $("posts").replaceChildren();
  for (const [, , score, text] of posts) {
    const tableRow = appendElement($("posts"), "tr");
    appendElement(tableRow, "td", { class: getSignClass(score) }, formatSigned(score));
    appendElement(tableRow, "td", { class: "text" }, text);
  }
  $("unquoted").hidden = posts.length > 0;
}

function selectRow(row) {
  const [start, end] = state.range, halfWidth = (end - start) / 2;
  renderSelectedRow(row);
  if (getEnd(row) > start && row.start < end) drawChart();
  else setRange([getMidpoint(row) - halfWidth, getMidpoint(row) + halfWidth]);
}

const isOnPlot = (event) => event.target.classList.contains("nsewdrag");
$("intervals").onclick = (event) => event.target.value && selectInterval(event.target.value);
$("chart").onpointermove = (event) => isOnPlot(event) && renderReadout(findRowAtPointer(event));
$("chart").onpointerleave = () => renderReadout(state.selectedRow);
$("chart").onclick = (event) => isOnPlot(event) && selectRow(findRowAtPointer(event));
$("chart").onkeydown = (event) => {
  const row = state.rows[state.rows.indexOf(state.selectedRow) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  if (row) selectRow(row);
};
matchMedia("(prefers-color-scheme: dark)").onchange = drawChart;

const fragment = new URLSearchParams(location.hash.slice(1));
selectInterval(Object.hasOwn(intervals, fragment.get("interval")) ? fragment.get("interval") : $("intervals").dataset.initial, fragment.get("asset"));
