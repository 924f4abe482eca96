// The parts that pages share.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} page @param {Record<string, any>} [parameters] */
export function address(page, parameters = {}) {
	return `#/${page}${queryOf(parameters)}`;
}

/** @param {string} page @param {Record<string, any>} parameters @param {Child} label */
export function link(page, parameters, label) {
	return h("a", { href: address(page, parameters) }, label);
}

/** Changes a parameter without drawing the page anew. @param {URLSearchParams} query */
export function keep(query, name, value) {
	query.set(name, value);
	const page = location.hash.split("?")[0];
	history.replaceState(null, "", page + queryOf(Object.fromEntries(query)));
}

/** @param {string} title @param {Child} above @param {...Child} tools */
export function heading(title, above, ...tools) {
	document.title = `${title} · Tidemark`;
	const text = h("div.title", above && h("p.above", above), h("h1", title));
	return h("div.heading", text, tools.length > 0 && h("div.tools", tools));
}

/** @param {string} text @param {"good" | "warn" | "bad" | "info" | ""} [tone] */
export function badge(text, tone = "") {
	return h(`span.badge.${tone}`, text);
}

/** @param {string} label @param {Child} value */
export function stat(label, value, tone = "") {
	return h(`div.stat.${tone}`, h("dt", label), h("dd", value));
}

/** @param {Child} title @param {Child} aside @param {...Child} content */
export function card(title, aside, ...content) {
	return h(
		"section.card",
		h("header", h("h2", title), h("div.aside", aside)),
		content,
	);
}

/** @param {string} text */
export function empty(text) {
	return h("p.empty", text);
}

/**
 * A column is its title and the classes of its cells: "number" aligns them,
 * and "wide" leaves them out on a narrow screen.
 * @param {[string, string?][]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
	const cell = (tag, i, content) => h(`${tag}.${columns[i][1] ?? ""}`, content);
	const titles = columns.map(([title], i) => cell("th", i, title));
	const cells = (row) => row.map((content, i) => cell("td", i, content));
	const body = rows.map((row) => h("tr", cells(row)));
	return h(
		"div.scroll",
		h("table", h("thead", h("tr", titles)), h("tbody", body)),
	);
}

/** @param {string[] | null} unknown */
export function gaps(unknown) {
	const lines = (unknown ?? []).map((text) =>
		h("li", h("b", "Not shown. "), text),
	);
	return h("ul.gaps", lines);
}

/**
 * @param {{total: number, number: number, size: number}} page
 * @param {URLSearchParams} query
 * @param {() => void} refresh
 */
export function pager({ total, number, size }, query, refresh) {
	if (total <= size) return h("nav");
	const turn = (label, to) => {
		const onclick = () => {
			keep(query, "page", to);
			refresh();
		};
		return h(
			"button",
			{ onclick, disabled: to < 1 || (to - 1) * size >= total },
			label,
		);
	};
	const range = `${count((number - 1) * size + 1)}–${count(Math.min(number * size, total))}`;
	const place = h("span", `${range} of ${count(total)}`);
	const buttons = [turn("Previous", number - 1), turn("Next", number + 1)];
	return h("nav.pager", { "aria-label": "Pages" }, place, buttons);
}

/**
 * @param {string} label
 * @param {URLSearchParams} query
 * @param {() => void} refresh
 */
export function searchBox(label, query, refresh, name = "search") {
	let pending;
	const oninput = (event) => {
		keep(query, name, event.target.value);
		keep(query, "page", "");
		clearTimeout(pending);
		pending = setTimeout(refresh, 150);
	};
	const value = query.get(name);
	return h("input", {
		type: "search",
		placeholder: label,
		"aria-label": label,
		value,
		oninput,
	});
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
	return h("label.field", h("span", label), control);
}

/** @param {string} name @param {Record<string, any>} [attributes] */
export function input(name, attributes = {}) {
	return h("input", {
		name,
		autocomplete: "off",
		spellcheck: "false",
		...attributes,
	});
}

/** @param {string} name @param {string[]} choices */
export function select(name, choices) {
	const options = choices.map((choice) => h("option", choice));
	return h("select", { name }, options);
}

/**
 * A form that says beside its button what became of it.
 * @param {string} action
 * @param {(values: Record<string, string>) => Promise<string | void>} submit
 * @param {...Child} fields
 */
export function form(action, submit, ...fields) {
	const outcome = h("output");
	const onsubmit = async (event) => {
		event.preventDefault();
		if (outcome.className === "busy") return;
		Object.assign(outcome, { className: "busy", textContent: "Working…" });
		try {
			const textContent = await submit(
				Object.fromEntries(new FormData(event.target)),
			);
			Object.assign(outcome, {
				className: "good",
				textContent: textContent ?? "",
			});
		} catch (error) {
			Object.assign(outcome, { className: "bad", textContent: error.message });
		}
	};
	const button = h("button.primary", action);
	return h(
		"form",
		{ onsubmit },
		h("div.fields", fields),
		h("div.submit", button, outcome),
	);
}

/** A button, and the card that it opens and shuts. @param {string} title @param {Child} content */
export function drawer(title, content) {
	const panel = card(title, null, content);
	panel.hidden = true;
	const onclick = () => {
		panel.hidden = !panel.hidden;
		button.setAttribute("aria-expanded", String(!panel.hidden));
		panel.querySelector("input").focus();
	};
	const button = h(
		"button.opener",
		{ onclick, "aria-expanded": "false" },
		title,
	);
	return { button, panel };
}

/** An empty field is left out. @param {string} text */
export function optionalNumber(text) {
	return text === "" ? undefined : Number(text);
}
