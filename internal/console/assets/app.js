// The frame around the pages: the session, the sections and the theme.

import { get, report, send } from "./api.js";
import { forgetAll } from "./charts.js";
import { clusterPage } from "./cluster.js";
import { h, show } from "./dom.js";
import { faultsPage } from "./faults.js";
import { groupPage, groupsPage } from "./groups.js";
import { loginPage } from "./login.js";
import { recordsPage } from "./records.js";
import { topicPage, topicsPage } from "./topics.js";
import { address, heading } from "./widgets.js";

const PAGES = [
	{ name: "", section: "Cluster", draw: clusterPage },
	{ name: "topics", section: "Topics", draw: topicsPage },
	{ name: "topic", section: "Topics", draw: topicPage },
	{ name: "records", section: "Topics", draw: recordsPage },
	{ name: "groups", section: "Groups", draw: groupsPage },
	{ name: "group", section: "Groups", draw: groupPage },
	{ name: "faults", section: "Faults", draw: faultsPage, devOnly: true },
];
const THEME_KEY = "tidemark-theme";

let session;
let leaving = new AbortController();

function switchTheme() {
	const preferred = matchMedia("(prefers-color-scheme: dark)").matches
		? "dark"
		: "light";
	const next =
		(document.documentElement.dataset.theme || preferred) === "dark"
			? "light"
			: "dark";
	document.documentElement.dataset.theme = next === preferred ? "" : next;
	localStorage.setItem(THEME_KEY, document.documentElement.dataset.theme);
}

function enter(next) {
	session = next;
	forgetAll();
	route();
}

function drawFrame(pages, current) {
	const firsts = pages.filter(
		(page, i) => page.section !== pages[i - 1]?.section,
	);
	const links = firsts.map(({ name, section }) => {
		const here = section === current?.section && "page";
		return h("a", { href: address(name), "aria-current": here }, section);
	});
	show(document.getElementById("sections"), links);
	const logOut = () =>
		send("console/session", {}, "DELETE").then(enter, report);
	show(
		document.getElementById("account"),
		session.user && [
			h("span.user", session.user),
			h("button", { onclick: logOut }, "Log out"),
		],
		h("button.theme", {
			onclick: switchTheme,
			"aria-label": "Switch between light and dark",
		}),
	);
}

function route() {
	leaving.abort();
	leaving = new AbortController();
	report();
	const main = document.getElementById("page");
	if (session.mechanisms.length > 0 && !session.user) {
		drawFrame([]);
		main.replaceChildren(loginPage(session, enter));
		main.querySelector("input").focus();
		return;
	}
	const [name, parameters] = location.hash.slice(2).split("?");
	const pages = PAGES.filter((page) => session.dev || !page.devOnly);
	const page = pages.find((candidate) => candidate.name === name);
	drawFrame(pages, page);
	const context = {
		query: new URLSearchParams(parameters),
		signal: leaving.signal,
		session,
	};
	main.replaceChildren(
		h("div.stack", page?.draw(context) ?? heading("There is no such page")),
	);
	main.focus({ preventScroll: true });
	scrollTo(0, 0);
}

document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
addEventListener("hashchange", () => session && route());
addEventListener(
	"loggedout",
	() => session.user && enter({ ...session, user: "" }),
);
get("console/session").then(enter, report);
