// Remembers what the polls have seen, and draws it. The server keeps no history.

import { h, svg } from "./dom.js";

const KEPT_MS = 5 * 60_000;
const LEAST_SPAN_MS = 10_000;
const MAX_SERIES = 500;

/** @typedef {{at: number, value: number}[]} Series */

/** @type {Map<string, Series>} */
const remembered = new Map();

export function forgetAll() {
	remembered.clear();
}

/**
 * Adds a value, if it is known, and gives the series so far.
 * @param {string} key
 * @param {number} value
 * @returns {Series}
 */
export function remember(key, value) {
	const at = Date.now();
	const series = (remembered.get(key) ?? []).filter(
		(point) => at - point.at < KEPT_MS,
	);
	if (value >= 0) series.push({ at, value });
	remembered.delete(key);
	remembered.set(key, series);
	if (remembered.size > MAX_SERIES)
		remembered.delete(remembered.keys().next().value);
	return series;
}

/** How fast a total grows, in each second. @param {Series} totals @returns {Series} */
export function rates(totals) {
	return totals.slice(1).map(({ at, value }, i) => ({
		at,
		value:
			(Math.max(value - totals[i].value, 0) * 1000) /
			Math.max(at - totals[i].at, 1),
	}));
}

/** @param {Series} series */
function spanOf(series) {
	return Math.max(Date.now() - (series[0]?.at ?? Date.now()), LEAST_SPAN_MS);
}

/** @param {Series} series @param {number} top @param {string} tone */
function plot(series, top, tone) {
	const [now, span] = [Date.now(), spanOf(series)];
	const x = (point) => (100 - (100 * (now - point.at)) / span).toFixed(2);
	const line = series
		.map((p) => `${x(p)},${(100 - (100 * p.value) / top).toFixed(2)}`)
		.join(" ");
	const frame = {
		viewBox: "0 0 100 100",
		preserveAspectRatio: "none",
		"aria-hidden": "true",
	};
	return svg(
		"svg",
		{ class: `plot ${tone}`, ...frame },
		series.length > 1 && [
			svg("polygon", {
				points: `${x(series[0])},100 ${line} ${x(series.at(-1))},100`,
			}),
			svg("polyline", { points: line }),
		],
	);
}

/** @param {Series} series */
function peakOf(series) {
	return Math.max(1, ...series.map((point) => point.value));
}

/** @param {Series} series @param {string} tone */
export function sparkline(series, tone) {
	return h("div.sparkline", plot(series, peakOf(series) * 1.1, tone));
}

/** @param {Series} series @param {string} tone @param {(value: number) => string} format */
export function chart(series, tone, format) {
	const step = 10 ** Math.floor(Math.log10(peakOf(series)));
	const top = Math.ceil(peakOf(series) / step / 2) * step * 2;
	const ticks = [top, top / 2, 0].map((value) => h("span", format(value)));
	return h(
		"div.chart",
		h("div.ticks", ticks),
		h("div.area", plot(series, top, tone)),
		h(
			"div.times",
			h("span", `${Math.round(spanOf(series) / 1000)} s ago`),
			h("span", "now"),
		),
	);
}
