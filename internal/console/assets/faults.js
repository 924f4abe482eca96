// The buttons of a development cluster, on the routes that `tidemark fault` uses.

import { send } from "./api.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { live } from "./live.js";
import * as ui from "./widgets.js";

const DELAY_MS = 500;

/** @param {import("./api.js").Context} context */
export function faultsPage(context) {
	const outcome = h("output");
	const inflict = async (fault, body) => {
		await send(`dev/faults/${fault}`, body);
		status.refresh();
		return "Done.";
	};
	const press = (fault, body) => async () => {
		Object.assign(outcome, { className: "busy", textContent: "Working…" });
		const error = await inflict(fault, body).then(
			() => null,
			(cause) => cause,
		);
		Object.assign(outcome, {
			className: "bad",
			textContent: error?.message ?? "",
		});
	};
	const status = live(
		context,
		"dev/status",
		({ brokers, failures, lostAcks }) => {
			const pending = failures.map(
				(f) => `${plural(f.count, `${f.request} request`)} will get ${f.error}`,
			);
			if (lostAcks > 0)
				pending.push(`${plural(lostAcks, "acknowledgement")} will be lost`);
			const cards = brokers.map((broker) => brokerCard(broker, press));
			const badges = pending.map((text) => ui.badge(text, "warn"));
			return [
				h("div.grid", cards),
				badges.length > 0 && h("div.buttons", badges),
			];
		},
	);
	const onclick = () =>
		confirm("Delete all data, end all faults and apply the seed?") &&
		press("reset", {})();
	const reset = h("button.danger", { onclick }, "Reset the cluster");
	return [
		ui.heading("Faults", null, outcome, reset),
		status.region,
		h("div.grid.pairs", forms(inflict)),
	];
}

function brokerCard(
	{ id, address, running, isolated, held, latencyMs },
	press,
) {
	const faults = [
		!running && ui.badge("Down", "bad"),
		isolated && ui.badge("Isolated", "bad"),
		held && ui.badge("Held", "warn"),
		latencyMs > 0 && ui.badge(`${latencyMs} ms late`, "warn"),
	].filter(Boolean);
	const button = (label, title, possible, more) => {
		const onclick = press(label.toLowerCase(), { broker: id, ...more });
		return h(
			"button",
			{
				onclick,
				title,
				disabled: !possible,
				"aria-label": `${label} broker ${id}`,
			},
			label,
		);
	};
	const buttons = [
		button("Stop", "As SIGTERM", running),
		button("Crash", "As kill -9", running),
		button("Isolate", "No byte passes", running && !isolated),
		button("Hold", "It copies nothing as a follower", running && !held),
		button(
			"Delay",
			`Each request waits ${DELAY_MS} ms`,
			running && !latencyMs,
			{ latencyMs: DELAY_MS },
		),
		button(
			"Heal",
			"Ends isolation, hold and delay",
			isolated || held || latencyMs > 0,
		),
		button("Restart", "Starts it on its port and its data", true),
	];
	const state = faults.length > 0 ? faults : ui.badge("Running", "good");
	return ui.card(
		`Broker ${id}`,
		state,
		h("p.note", h("code", address)),
		h("div.buttons", buttons),
	);
}

function forms(inflict) {
	const text = (label, name, value) =>
		ui.field(label, ui.input(name, { required: true, value }));
	const number = (label, name, more) =>
		ui.field(label, ui.input(name, { type: "number", min: 0, ...more }));
	const to = () => number("To broker", "to", { placeholder: "any other" });
	const fault = (title, action, name, ...fields) => {
		const submit = (values) => {
			for (const key of ["partition", "to", "count"]) {
				if (key in values) values[key] = ui.optionalNumber(values[key]);
			}
			return inflict(name, values);
		};
		return ui.card(title, null, ui.form(action, submit, fields));
	};
	const partition = number("Partition", "partition", { value: "0" });
	const times = () => number("Count", "count", { value: 1 });
	const failing = [
		text("Request", "request", "Produce"),
		text("Error", "error", "NOT_ENOUGH_REPLICAS"),
	];
	return [
		fault(
			"Move a leader",
			"Move",
			"move-leader",
			text("Topic", "topic"),
			partition,
			to(),
		),
		fault(
			"Move a coordinator",
			"Move",
			"move-coordinator",
			text("Group", "group"),
			to(),
		),
		fault("Fail requests", "Fail", "fail", failing, times()),
		fault("Lose acknowledgements", "Lose", "lose-acks", times()),
	];
}
