// The sortable table of all assets. Only `PAGE_SIZE` rows are added to the document at a time.
const PAGE_SIZE = 100;
const overview = { sortKey: "volume", isDescending: true, rowLimit: PAGE_SIZE };
const getWindowStart = (interval) => interval.end - $("overview").dataset.intervalCount * interval.duration;

function summarizeSeries(series, interval) {
  const windowStart = getWindowStart(interval);
  const firstIndex = series.start.findLastIndex((start) => start < windowStart) + 1;
  const latest = Object.fromEntries(["start", "value", "smoothed", "change", "z_score"].map((name) => [name, series[name].at(-1)]));
  const volume = series.count.slice(firstIndex).reduce((sum, count) => sum + count, 0);
  return { ...latest, series, asset: series.asset, firstIndex, volume };
}

function getSortedSummaries() {
  const { sortKey: key, isDescending } = overview, query = $("filter").value.trim().replace(/^[$#]/, "").toUpperCase();
  const compareValues = (a, b) => (key === "asset" ? a.localeCompare(b) : a - b) * (isDescending ? -1 : 1);
  return state.interval.summaries
    .filter((summary) => summary.asset.includes(query) && summary.volume >= Number($("min-posts").value))
    .sort((a, b) => (a[key] === null) - (b[key] === null) || compareValues(a[key], b[key]) || b.series.row_count - a.series.row_count);
}

function appendSparkline(cell, { series, firstIndex, smoothed }) {
  const width = 84, height = 24, padding = 3, windowStart = getWindowStart(state.interval);
  const svg = appendElement(cell, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, class: getSignClass(smoothed), "aria-hidden": true });
  const values = series.smoothed.slice(firstIndex), [low, high] = getExtent(values);
  if (!values.length) return;
  // A minimum extent keeps noise from filling the height.
  const yScale = (height - 2 * padding) / Math.max(high - low, 0.2);
  const xScale = (width - 2 * padding) / (state.interval.end - state.interval.duration - windowStart);
  const points = values.map((value, index) => [
    padding + xScale * (series.start[firstIndex + index] - windowStart),
    height / 2 - yScale * (value - (low + high) / 2),
  ]);
  appendElement(svg, "path", { class: "line", d: `M${points.join(" ")}` });
  appendElement(svg, "path", { class: "end", d: `M${points.at(-1)}h0` });
}

function renderOverview() {
  const summaries = getSortedSummaries(), body = $("overview").tBodies[0], { end, duration } = state.interval;
  $("asset-count").textContent = formatCount(summaries.length, "asset");
  $("window").textContent = `${state.interval.window} before ${formatTime(end)}`;
  $("more").hidden = summaries.length <= overview.rowLimit;
  for (const button of $("overview").tHead.querySelectorAll("button")) {
    button.parentNode.ariaSort = button.value !== overview.sortKey ? null : overview.isDescending ? "descending" : "ascending";
  }
  body.replaceChildren();
  for (const summary of summaries.slice(0, overview.rowLimit)) {
    const row = appendElement(body, "tr", {
      class: summary.start + duration < end ? "stale" : "",
      title: `Latest interval with posts: ${formatTime(summary.start)}`,
      "aria-current": summary.series === state.series,
    });
    appendElement(appendElement(row, "td"), "button", {}, summary.asset);
    for (const [name, className, digits] of [["value", "secondary"], ["smoothed", ""], ["change", ""], ["z_score", "secondary", 1]]) {
      appendElement(row, "td", { class: `${className} ${getSignClass(summary[name])}` }, formatSigned(summary[name], digits));
    }
    appendElement(row, "td", {}, formatNumber(summary.volume));
    appendSparkline(appendElement(row, "td"), summary);
    row.onclick = () => {
      for (const other of body.rows) other.setAttribute("aria-current", other === row);
      selectSeries(summary.series);
      if ($("asset").getBoundingClientRect().top < 0 || $("chart").getBoundingClientRect().top > innerHeight / 2) $("detail").scrollIntoView();
    };
  }
}

$("overview").tHead.onclick = (event) => {
  const key = event.target.closest("th")?.querySelector("button")?.value;
  if (!key) return;
  overview.isDescending = key === overview.sortKey ? !overview.isDescending : key !== "asset";
  overview.sortKey = key;
  $("overview-scroll").scrollTop = 0;
  renderOverview();
};
$("filter").oninput = $("min-posts").oninput = renderOverview;
$("more").onclick = () => {
  overview.rowLimit += PAGE_SIZE;
  renderOverview();
};
