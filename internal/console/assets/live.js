import { get, poll, report } from "./api.js";
import { h, show } from "./dom.js";
import { empty } from "./widgets.js";

/**
 * A region that shows a route's answer to the page's query, and keeps it current.
 * @param {import("./api.js").Context} context
 * @param {string} path
 * @param {(answer: any, refresh: () => void) => import("./dom.js").Child} draw
 */
export function live({ query, signal }, path, draw) {
	const region = h("div.stack", empty("Loading…"));
	let [asked, drawn] = [0, 0];
	const update = async () => {
		const number = ++asked;
		try {
			const answer = await get(path, Object.fromEntries(query), signal);
			if (number < drawn) return;
			drawn = number;
			region.classList.remove("stale");
			show(region, draw(answer, refresh));
		} catch (error) {
			region.classList.add("stale");
			if (drawn === 0) show(region);
			throw error;
		}
	};
	const refresh = () =>
		update().catch((error) => signal.aborted || report(error));
	poll(signal, update);
	return { region, refresh };
}
