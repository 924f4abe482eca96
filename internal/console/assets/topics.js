import { send } from "./api.js";
import { rates, remember, sparkline } from "./charts.js";
import { h } from "./dom.js";
import { bytes, count, rate } from "./format.js";
import { live } from "./live.js";
import { legend, picture } from "./picture.js";
import * as ui from "./widgets.js";

/** @typedef {import("./api.js").Context} Context */

function throughput(topic) {
	const series = rates(remember(`written ${topic.name}`, topic.written));
	return { series, now: rate(topic.written < 0 ? -1 : series.at(-1)?.value) };
}

function healthOf({ offline, underReplicated }) {
	if (offline > 0) return ui.badge(`${count(offline)} offline`, "bad");
	if (underReplicated > 0)
		return ui.badge(`${count(underReplicated)} under-replicated`, "warn");
	return ui.badge("In sync", "good");
}

/** @param {Context} context */
export function topicsPage(context) {
	const { query, session } = context;
	const list = live(
		context,
		"console/topics",
		({ topics, unknown }, refresh) => [
			h(
				"section.card",
				topics.total > 0
					? topicTable(topics.items)
					: ui.empty("No topics to show."),
			),
			ui.pager(topics, query, refresh),
			ui.gaps(unknown),
		],
	);
	const creating = session.dev
		? ui.drawer("Create a topic", creationForm())
		: {};
	const search = ui.searchBox("Search topics", query, list.refresh);
	return [
		ui.heading("Topics", null, search, creating.button),
		creating.panel,
		list.region,
	];
}

function topicTable(topics) {
	const columns = [
		["Topic", "name"],
		["State"],
		["Partitions", "number.wide"],
		["Replicas", "number.wide"],
		["Size", "number.wide"],
		["Records", "number.wide"],
		["Records/s", "number"],
		["", "wide.figure"],
	];
	const rows = topics.map((topic) => {
		const { series, now } = throughput(topic);
		return [
			h(
				topic.internal ? "span.internal" : "span",
				ui.link("topic", { name: topic.name }, topic.name),
			),
			healthOf(topic),
			count(topic.partitions),
			count(topic.replicas),
			bytes(topic.bytes),
			count(topic.records),
			now,
			sparkline(series, "tide"),
		];
	});
	return ui.table(columns, rows);
}

function creationForm() {
	const create = async ({ name, partitions, replicas, policy }) => {
		await send("console/topics", {
			name,
			partitions: ui.optionalNumber(partitions),
			replicas: ui.optionalNumber(replicas),
			settings: policy === "default" ? {} : { "cleanup.policy": policy },
		});
		location.hash = ui.address("topic", { name });
	};
	const number = { type: "number", min: 1, placeholder: "default" };
	return ui.form(
		"Create",
		create,
		ui.field("Name", ui.input("name", { required: true })),
		ui.field("Partitions", ui.input("partitions", number)),
		ui.field("Replicas", ui.input("replicas", number)),
		ui.field("Cleanup", ui.select("policy", ["default", "delete", "compact"])),
	);
}

/** @param {string} topic */
function sendingForm(topic) {
	const produce = async ({ key, value, partition, copies }) => {
		const sent = await send("console/records", {
			topic,
			key: key || null,
			value,
			partition: ui.optionalNumber(partition),
			copies: ui.optionalNumber(copies),
		});
		return `Written to partition ${sent.partition} at offset ${count(sent.offset)}.`;
	};
	return ui.form(
		"Send",
		produce,
		ui.field("Key", ui.input("key", { placeholder: "null" })),
		ui.field(
			"Partition",
			ui.input("partition", { type: "number", min: 0, placeholder: "by key" }),
		),
		ui.field(
			"Copies",
			ui.input("copies", { type: "number", min: 1, max: 1000, value: 1 }),
		),
		ui.field(
			"Value",
			h("textarea", { name: "value", rows: 3, spellcheck: "false" }),
		),
	);
}

/**
 * What a topic's two pages begin with.
 * @param {Context} context
 * @param {"topic" | "records"} current
 */
export function topicHeading({ query, session }, current) {
	const name = query.get("name") ?? "";
	const tab = (page, label) => {
		const here = page === current && "page";
		return h(
			"a",
			{ href: ui.address(page, { name }), "aria-current": here },
			label,
		);
	};
	const tabs = h(
		"nav.tabs",
		tab("topic", "Partitions"),
		tab("records", "Records"),
	);
	const sending = session.dev
		? ui.drawer("Send a record", sendingForm(name))
		: {};
	return [
		ui.heading(name, ui.link("topics", {}, "Topics"), tabs, sending.button),
		sending.panel,
	];
}

function topicStats(topic) {
	const { series, now } = throughput(topic);
	return h(
		"dl.stats",
		ui.stat("Records/s", [now, sparkline(series, "tide")], "double"),
		ui.stat("Records", count(topic.records)),
		ui.stat("Size", bytes(topic.bytes)),
		ui.stat("Partitions", count(topic.partitions)),
		ui.stat("State", healthOf(topic)),
	);
}

/** @param {Context} context */
export function topicPage(context) {
	const { query } = context;
	const details = live(
		context,
		"console/topic",
		({ topic, pictures, unknown }, refresh) => [
			topicStats(topic),
			h(
				"div.between",
				legend(),
				ui.searchBox("Partition number", query, refresh, "partition"),
			),
			h(
				"section.card.pictures",
				pictures.items.map((partition) => picture(topic.name, partition)),
				pictures.total === 0 && ui.empty("The topic has no such partition."),
			),
			ui.pager(pictures, query, refresh),
			ui.gaps(unknown),
		],
	);
	return [topicHeading(context, "topic"), details.region];
}
