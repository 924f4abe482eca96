// The record browser.

import { get, poll, report } from "./api.js";
import { h, show } from "./dom.js";
import { bytes, count, moment, plural } from "./format.js";
import { block, inline } from "./payload.js";
import { topicHeading } from "./topics.js";
import * as ui from "./widgets.js";

/** @typedef {import("./api.js").Context} Context */

const PAGE = 50;
const MAX_TAILED = 100;
const MAX_TAILED_PARTITIONS = 12;

function recordItem(record) {
	const {
		partition,
		offset,
		timestamp,
		key,
		value,
		headers,
		marker,
		transaction,
	} = record;
	const tone = { aborted: "bad", undecided: "warn" }[transaction] ?? "info";
	const kind =
		{ json: "JSON · ", binary: "binary · ", decoded: "decoded · " }[
			value.kind
		] ?? "";
	const pair = (name, content) => h("span.pair", h("span", name), content);
	const labels = [
		value.kind !== "decoded" && key.kind !== "null" && pair("key", inline(key)),
		headers.map((header) => pair(inline(header.key), inline(header.value))),
		record.moreHeaders && h("em", `and ${count(record.moreHeaders)} more`),
		transaction && ui.badge(transaction, tone),
		h("span.size", kind + bytes(value.bytes)),
	];
	const place = [
		h("b", count(offset)),
		h("span", `partition ${partition}`),
		h("time", moment(timestamp)),
	];
	const content = marker
		? ui.badge(`${marker} marker`, "info")
		: [h("div.labels", labels), block(value)];
	return h("li.record", h("div.place", place), h("div.content", content));
}

/** The controls reload the page, so that its address says what is shown. @param {Context} context */
function controls({ query }) {
	const go = async ({ partition, offset, time }) => {
		const from = offset
			? { offset }
			: { time: time && new Date(time).getTime() };
		const first = offset || time ? "0" : "";
		location.hash = ui.address("records", {
			name: query.get("name"),
			partition: partition || first,
			...from,
		});
	};
	const number = (name, placeholder) =>
		ui.input(name, {
			type: "number",
			min: 0,
			placeholder,
			value: query.get(name),
		});
	const value =
		query.has("time") &&
		moment(Number(query.get("time")))
			.slice(0, 19)
			.replace(" ", "T");
	const offset = number("offset", "live tail");
	const time = ui.input("time", { type: "datetime-local", step: 1, value });
	offset.oninput = () => Object.assign(time, { value: "" });
	time.oninput = () => Object.assign(offset, { value: "" });
	const fields = [
		ui.field("Partition", number("partition", "all")),
		ui.field("From offset", offset),
		ui.field("Or from time", time),
	];
	return h("section.card.controls", ui.form("Show", go, fields));
}

/** One page of one partition, oldest first. @param {Context} context */
function browse({ query, signal }) {
	const region = h("div.stack", ui.empty("Loading…"));
	const [name, partition] = [query.get("name"), query.get("partition") ?? 0];
	const draw = ({ records, start, end, from, next, unknown }) => {
		const turn = (label, offset, possible) => {
			const onclick = () =>
				location.assign(ui.address("records", { name, partition, offset }));
			return h("button", { onclick, disabled: !possible }, label);
		};
		const turns = [
			turn("Earlier", Math.max(from - PAGE, start), from > start),
			turn("Later", next, next < end),
			turn("Live tail", null, true),
		];
		const title = `${plural(records.length, "record")} from offset ${count(from)}`;
		const list =
			records.length > 0
				? h("ol", records.map(recordItem))
				: ui.empty("No records here.");
		show(region, ui.card(title, turns, list), ui.gaps(unknown));
	};
	const parameters = { ...Object.fromEntries(query), topic: name, partition };
	get("console/records", parameters, signal).then(draw, (error) => {
		show(region);
		if (!signal.aborted) report(error);
	});
	return region;
}

/** @param {Context} context @returns {Promise<{partitions: number[], note: string}>} */
async function chooseTailed({ query, signal }) {
	const only = query.get("partition");
	if (only !== null)
		return { partitions: [Number(only)], note: `partition ${only}` };
	const { topic } = await get(
		"console/topic",
		{ name: query.get("name") },
		signal,
	);
	const length = Math.min(topic.partitions, MAX_TAILED_PARTITIONS);
	const note =
		length < topic.partitions
			? `the first ${length} partitions`
			: "all partitions";
	return { partitions: Array.from({ length }, (_, i) => i), note };
}

/** The latest records, newest first. What comes too fast to read is skipped. @param {Context} context */
function tail(context) {
	const { query, signal } = context;
	const [list, status, gaps] = [h("ol"), h("span.pulse"), h("div")];
	const positions = new Map();
	let [tailed, paused] = [null, false];
	const onclick = (event) => {
		paused = !paused;
		event.target.textContent = paused ? "Resume" : "Pause";
		status.classList.toggle("paused", paused);
	};
	const read = async (partition) => {
		const parameters = {
			topic: query.get("name"),
			partition,
			offset: positions.get(partition),
		};
		const answer = await get("console/records", parameters, signal);
		positions.set(partition, Math.max(answer.next, answer.end - PAGE));
		if (answer.unknown) show(gaps, ui.gaps(answer.unknown));
		return answer.records;
	};
	poll(signal, async () => {
		if (paused) return;
		tailed ??= await chooseTailed(context);
		show(status, tailed.note);
		const outcomes = await Promise.allSettled(tailed.partitions.map(read));
		const fresh = outcomes.flatMap((outcome) => outcome.value ?? []);
		if (outcomes.length > 1) fresh.sort((a, b) => a.timestamp - b.timestamp);
		list.prepend(...fresh.slice(-MAX_TAILED).reverse().map(recordItem));
		while (list.children.length > MAX_TAILED) list.lastChild.remove();
		const failed = outcomes.find((outcome) => outcome.reason);
		if (failed) throw failed.reason;
	});
	const aside = [status, h("button", { onclick }, "Pause")];
	return [
		ui.card("Live tail", aside, list, ui.empty("Waiting for records.")),
		gaps,
	];
}

/** @param {Context} context */
export function recordsPage(context) {
	const isFixed = context.query.has("offset") || context.query.has("time");
	const records = h(
		"div.records.stack",
		isFixed ? browse(context) : tail(context),
	);
	return [topicHeading(context, "records"), controls(context), records];
}
