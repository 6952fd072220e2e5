"use strict";
// User text is inserted only through `textContent`. Plotly parses its labels as HTML, so it receives none.
const $ = (id) => document.getElementById(id);
const DAY = 86400;
const state = { interval: null, series: null, rows: [], selectedRow: null, range: null };

function appendElement(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function markPressed(group, value) {
  for (const button of group.querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === String(value));
}

const getSignClass = (value) => (value <= -0.005 ? "negative" : value >= 0.005 ? "positive" : "neutral");
const formatSigned = (value, digits = 2) =>
  value === null ? "–" : { negative: "−", positive: "+", neutral: "" }[getSignClass(value)] + Math.abs(value).toFixed(digits);
const formatPercent = (value) => (value === null ? "–" : `${Math.round(100 * value)}%`);
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: value < 1e5 ? 5 : 12 });
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatTime = (time) => new Date(time * 1000).toISOString().slice(0, state.interval.duration < DAY ? 16 : 10).replace("T", " ");
const getExtent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
