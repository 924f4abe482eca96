// Talks to the server, and keeps a page up to date.

import { h, show } from "./dom.js";

const POLL_MS = 1000;

/**
 * What a page is given.
 * @typedef {object} Context
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal ends when the visitor leaves the page
 * @property {{user: string, dev: boolean, mechanisms: string[]}} session
 */

/** @param {Record<string, any>} parameters */
export function queryOf(parameters) {
	const given = Object.entries(parameters).filter(
		([, value]) => value != null && value !== "",
	);
	return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/** @param {string} path @param {RequestInit} options */
async function call(path, options) {
	const response = await fetch(`/api/${path}`, options).catch(() => {
		throw new Error("The console's server does not answer.");
	});
	const body = await response.json().catch(() => ({}));
	if (response.status === 401 && path !== "console/session") {
		dispatchEvent(new Event("loggedout"));
	}
	if (!response.ok) throw new Error(body.error ?? response.statusText);
	return body;
}

/** @param {string} path @param {Record<string, any>} [parameters] @param {AbortSignal} [signal] */
export function get(path, parameters = {}, signal = undefined) {
	return call(path + queryOf(parameters), { signal });
}

/** @param {string} path @param {object} body */
export function send(path, body, method = "POST") {
	const headers = { "Content-Type": "application/json" };
	return call(path, { method, headers, body: JSON.stringify(body) });
}

/** Says above the page what is wrong, or nothing. @param {Error} [error] */
export function report(error) {
	show(document.getElementById("trouble"), error && h("p", error.message));
}

/**
 * Runs update until signal ends, resting while the tab is hidden. A slow
 * cluster is asked less often.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} update
 */
export async function poll(signal, update) {
	while (!signal.aborted) {
		const began = performance.now();
		if (!document.hidden) {
			const error = await update().then(
				() => undefined,
				(cause) => cause,
			);
			if (!signal.aborted) report(error);
		}
		const rest = Math.min(
			Math.max(POLL_MS, performance.now() - began),
			5 * POLL_MS,
		);
		await new Promise((resolve) => setTimeout(resolve, rest));
	}
}
