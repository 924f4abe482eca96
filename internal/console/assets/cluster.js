import { h } from "./dom.js";
import { count } from "./format.js";
import { live } from "./live.js";
import { badge, card, gaps, heading, stat, table } from "./widgets.js";

/** @param {import("./api.js").Context} context */
export function clusterPage(context) {
	return [
		heading("Cluster"),
		live(context, "console/cluster", drawCluster).region,
	];
}

function drawCluster(cluster) {
	const brokers = cluster.brokers ?? [];
	const up = brokers.filter((broker) => !broker.fenced).length;
	const { underReplicated, offline } = cluster;
	return [
		h(
			"dl.stats",
			stat(
				"Brokers up",
				`${up} of ${brokers.length}`,
				up < brokers.length ? "warn" : "",
			),
			stat("Topics", count(cluster.topics)),
			stat("Partitions", count(cluster.partitions)),
			stat(
				"Under-replicated",
				count(underReplicated),
				underReplicated ? "warn" : "",
			),
			stat("Offline", count(offline), offline ? "bad" : ""),
		),
		card(
			"Brokers",
			["Cluster ", h("code", cluster.id)],
			brokerTable(brokers, cluster.partitions),
		),
		cluster.quorum && quorumCard(cluster.quorum),
		gaps(cluster.unknown),
	];
}

function brokerTable(brokers, partitions) {
	const columns = [
		["Broker"],
		["State"],
		["Address", "wide"],
		["Rack", "wide"],
		["In sync", "number"],
		["Leads", "number"],
		["Share of leaders", "wide.figure"],
	];
	const rows = brokers.map((b) => [
		h("b", b.id),
		b.fenced ? badge("Fenced", "bad") : badge("Up", "good"),
		h("code", b.address),
		b.rack ?? "–",
		h(
			b.inSync < b.replicas ? "span.warn" : "span",
			`${count(b.inSync)} of ${count(b.replicas)}`,
		),
		count(b.leads),
		h(
			"div.meter",
			h("i", { style: { width: `${(100 * b.leads) / (partitions || 1)}%` } }),
		),
	]);
	return table(columns, rows);
}

function quorumCard({ leader, epoch, highWatermark, members }) {
	const role = ({ id, votes }) => {
		if (id === leader) return badge("Leader", "good");
		return votes ? badge("Voter", "info") : badge("Observer");
	};
	const rows = (members ?? []).map((member) => [
		h("b", member.id),
		role(member),
		count(member.end),
		count(member.end < 0 ? -1 : Math.max(highWatermark - member.end, 0)),
	]);
	const columns = [
		["Node"],
		["Role"],
		["Log end", "number"],
		["Behind", "number"],
	];
	const state = `Epoch ${count(epoch)} · committed to ${count(highWatermark)}`;
	return card("Quorum", state, table(columns, rows));
}
