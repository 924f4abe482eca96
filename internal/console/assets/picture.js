// Draws a partition: a bar for each replica, and a mark for each group.

import { h } from "./dom.js";
import { bytes, count } from "./format.js";
import { badge, link } from "./widgets.js";

// The least share of the width, in percent, for the offsets on which replicas differ.
const TAIL_SHARE = 20;

/**
 * Places offsets from 0 to 100. A follower that is five records behind a
 * million would look level, so the tail is magnified from the fold on.
 * @returns {{at: (offset: number) => number, fold: number | null}}
 */
function scaleOf({ start, lastStable, highWatermark, replicas }) {
	const ends = replicas.map((replica) => replica.end);
	const [first, last] = [Math.max(start, 0), Math.max(highWatermark, ...ends)];
	const share = (offset, from, to) =>
		Math.min(Math.max((offset - from) / (to - from || 1), 0), 1);
	const isNearEnd = (offset) =>
		offset >= 0 && share(offset, first, last) > 1 - TAIL_SHARE / 200;
	const pivot = Math.min(
		last,
		...[lastStable, highWatermark, ...ends].filter(isNearEnd),
	);
	if (pivot === last)
		return { at: (offset) => 100 * share(offset, first, last), fold: null };
	const fold = 100 - TAIL_SHARE;
	const at = (offset) =>
		fold * share(offset, first, pivot) +
		TAIL_SHARE * share(offset, pivot, last);
	return { at, fold };
}

function span(kind, from, to) {
	return h(`i.${kind}`, {
		style: { left: `${from}%`, width: `${Math.max(to - from, 0)}%` },
	});
}

function row(kind, label, track, figure) {
	return h(
		`div.row.${kind}`,
		h("div.label", label),
		h("div.track", track),
		h("div.end", figure),
	);
}

function replicaRow(partition, { broker, inSync, end }, { at, fold }) {
	const upTo = (offset) => at(offset < 0 ? end : Math.min(offset, end));
	const [stable, high] = [
		upTo(partition.lastStable),
		upTo(partition.highWatermark),
	];
	const bars = [
		span("stable", 0, stable),
		span("open", stable, high),
		span("ahead", high, at(end)),
	];
	const role =
		broker === partition.leader
			? h("small", "leader")
			: !inSync && h("small.bad", "out");
	const label = [h("span", `Broker ${broker}`), role];
	const folded =
		fold !== null && h("i.fold", { style: { left: `${fold - 2}%` } });
	const figure = [h("small", "LEO "), count(end)];
	return row(
		inSync ? "replica" : "replica.lagging",
		label,
		[bars, folded],
		figure,
	);
}

function groupRow(partition, { group, offset, lag }, { at }) {
	const pin = {
		style: { left: `${at(offset)}%` },
		title: `Committed at ${count(offset)}`,
	};
	const track = [
		span("unread", at(offset), at(partition.highWatermark)),
		h("i.pin", pin),
	];
	const label = link("group", { name: group }, group);
	return row("reader", label, track, [h("small", "lag "), count(lag)]);
}

function mark(kind, name, offset, { at }) {
	const side = at(offset) < 50 ? "early" : "late";
	const label = h("span", `${name} `, h("b", count(offset)));
	return h(
		`div.mark.${kind}.${side}`,
		{ style: { left: `${at(offset)}%` } },
		label,
	);
}

function stateOf({ leader, minISR, replicas }) {
	const inSync = replicas.filter((replica) => replica.inSync).length;
	if (leader < 0) return badge("No leader", "bad");
	if (inSync < minISR)
		return badge(`${inSync} in sync, needs ${minISR}`, "bad");
	return badge(
		`${inSync} of ${replicas.length} in sync`,
		inSync < replicas.length ? "warn" : "good",
	);
}

/** @param {string} topic @param {any} partition */
export function picture(topic, partition) {
	const { partition: index, start, lastStable, highWatermark } = partition;
	const scale = scaleOf(partition);
	return h(
		"figure.picture",
		h(
			"figcaption",
			h(
				"h3",
				link(
					"records",
					{ name: topic, partition: index },
					`Partition ${index}`,
				),
			),
			stateOf(partition),
			h("span.facts", `Starts at ${count(start)} · ${bytes(partition.bytes)}`),
		),
		h(
			"div.rows",
			h(
				"div.marks",
				highWatermark >= 0 && mark("high", "HW", highWatermark, scale),
				lastStable >= 0 &&
					mark(
						lastStable < highWatermark ? "last" : "last.level",
						"LSO",
						lastStable,
						scale,
					),
			),
			partition.replicas.map((replica) =>
				replicaRow(partition, replica, scale),
			),
			partition.groups.map((position) => groupRow(partition, position, scale)),
		),
	);
}

export function legend() {
	const entries = [
		["stable", "Readable"],
		["open", "Behind an open transaction"],
		["ahead", "Not yet replicated"],
		["pin", "A group's commit"],
	];
	const items = entries.map(([kind, text]) => h("li", h(`i.${kind}`), text));
	return h("ul.legend", items);
}
