import { chart, remember, sparkline } from "./charts.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import * as ui from "./widgets.js";

/** @typedef {import("./api.js").Context} Context */

/** @param {string} state */
function stateBadge(state) {
	const tone = { Stable: "good", Empty: "", Dead: "bad" }[state] ?? "warn";
	return ui.badge(
		state.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`),
		tone,
	);
}

/** @param {Context} context */
export function groupsPage(context) {
	const { query } = context;
	const list = live(
		context,
		"console/groups",
		({ groups, unknown }, refresh) => [
			h(
				"section.card",
				groups.total > 0
					? groupTable(groups.items)
					: ui.empty("No groups to show."),
			),
			ui.pager(groups, query, refresh),
			ui.gaps(unknown),
		],
	);
	const search = ui.searchBox("Search groups", query, list.refresh);
	return [ui.heading("Groups", null, search), list.region];
}

function groupTable(groups) {
	const columns = [
		["Group", "name"],
		["State"],
		["Reads", "wide.text"],
		["Lag", "number"],
		["", "wide.figure"],
	];
	const rows = groups.map(({ name, state, topics, moreTopics, lag }) => [
		ui.link("group", { name }, name),
		stateBadge(state),
		topics.join(", ") +
			(moreTopics > 0 ? ` and ${count(moreTopics)} more` : ""),
		count(lag),
		sparkline(remember(`lag ${name}`, lag), "coral"),
	]);
	return ui.table(columns, rows);
}

/** @param {Context} context */
export function groupPage(context) {
	const { query } = context;
	const details = live(context, "console/group", (group, refresh) => [
		verdictCard(group.verdict),
		h(
			"dl.stats",
			ui.stat("Lag", count(group.verdict.lag)),
			ui.stat("State", stateBadge(group.state)),
			ui.stat("Members", count(group.memberCount)),
			ui.stat("Protocol", group.classic ? "Classic" : "Consumer"),
			ui.stat("Coordinator", `Broker ${group.coordinator}`),
		),
		ui.card(
			"Lag over time",
			"in records",
			chart(remember(`lag ${group.name}`, group.verdict.lag), "coral", count),
		),
		partitionsCard(group.partitions),
		ui.pager(group.partitions, query, refresh),
		group.memberCount > 0 && membersCard(group),
		ui.gaps(group.verdict.unknown),
	]);
	return [
		ui.heading(query.get("name") ?? "", ui.link("groups", {}, "Groups")),
		details.region,
	];
}

function verdictCard({ summary, findings }) {
	const items = findings.map(({ cause, reason, remedy }) =>
		h("li", h("code", cause), h("div", h("p", reason), h("p.remedy", remedy))),
	);
	return h(
		`section.verdict.${items.length > 0 ? "held" : "free"}`,
		h("h2", summary),
		h("ul", items),
	);
}

function partitionsCard({ items, total }) {
	const columns = [
		["Partition", "name"],
		["Read by", "wide.text"],
		["Committed", "number"],
		["High watermark", "number.wide"],
		["Lag", "number"],
		["", "wide.figure"],
	];
	const most = Math.max(1, ...items.map((row) => row.lag));
	const rows = items.map(
		({ topic, partition, owner, committed, highWatermark, lag }) => [
			ui.link("topic", { name: topic, partition }, `${topic}-${partition}`),
			owner ?? "–",
			count(committed),
			count(highWatermark),
			count(lag),
			h(
				"div.meter.coral",
				h("i", { style: { width: `${(100 * Math.max(lag, 0)) / most}%` } }),
			),
		],
	);
	const content =
		total > 0
			? ui.table(columns, rows)
			: ui.empty("No commits and no assignments.");
	return ui.card("Partitions", count(total), content);
}

function membersCard({ members, memberCount, assignor }) {
	const columns = [
		["Client", "text"],
		["Member", "wide.text"],
		["Host"],
		["Partitions", "number"],
	];
	const rows = members.map((m) => [
		m.clientId,
		h("code", m.id),
		m.host,
		count(m.partitions),
	]);
	const part = members.length < memberCount ? `${members.length} of ` : "";
	const about = [part + plural(memberCount, "member"), assignor]
		.filter(Boolean)
		.join(" · ");
	return ui.card("Members", about, ui.table(columns, rows));
}
