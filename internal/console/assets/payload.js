// Shows a record's bytes as text, as JSON or as hex.

import { h } from "./dom.js";
import { bytes } from "./format.js";

/** @typedef {{kind: string, text: string, bytes: number, cut?: boolean}} Payload */

const TOKEN = /"(?:[^"\\]|\\.)*"?|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 16;
const MAX_LINE = 100;

/** Lays JSON out without parsing it, which would round long numbers. @param {string} text */
function json(text, isShort = text.length <= MAX_LINE) {
	const tokens = text.match(TOKEN) ?? [];
	let depth = 0;
	const newLine = (flat) =>
		isShort ? flat : `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
	return tokens.map((token, i) => {
		if (token === "{" || token === "[") {
			depth++;
			return "}]".includes(tokens[i + 1]) ? token : token + newLine("");
		}
		if (token === "}" || token === "]") {
			depth = Math.max(depth - 1, 0);
			return "{[".includes(tokens[i - 1]) ? token : newLine("") + token;
		}
		if (token === ",") return token + newLine(" ");
		if (token === ":") return ": ";
		if (tokens[i + 1] === ":") return h("span.name", token);
		return h(token.startsWith('"') ? "span.string" : "span.literal", token);
	});
}

/** @param {string} hex */
function dump(hex) {
	const width = matchMedia("(max-width: 720px)").matches ? 8 : 16;
	const pairs = hex.match(/../g) ?? [];
	const letter = (pair) =>
		pair >= "20" && pair < "7f"
			? String.fromCharCode(Number(`0x${pair}`))
			: ".";
	return Array.from({ length: Math.ceil(pairs.length / width) }, (_, i) => {
		const line = pairs.slice(i * width, (i + 1) * width);
		const place = h("span.faint", (i * width).toString(16).padStart(4, "0"));
		const letters = h("span.faint", line.map(letter).join(""));
		return [place, `  ${line.join(" ").padEnd(3 * width)} `, letters, "\n"];
	});
}

/** @param {Payload} payload */
function absence({ kind, bytes: size }) {
	return kind === "null" ? h("em", "null") : size === 0 && h("em", "empty");
}

/** For a key or a header. @param {Payload} payload */
export function inline(payload) {
	const text = payload.kind === "binary" ? `0x${payload.text}` : payload.text;
	return absence(payload) || h("code", text, payload.cut && "…");
}

/** For a value. @param {Payload} payload */
export function block(payload) {
	const draw =
		{
			json,
			decoded: (text) => json(text, text.length <= 3 * MAX_LINE),
			binary: dump,
		}[payload.kind] ?? String;
	const rest =
		payload.cut && h("em", `\n… the start of ${bytes(payload.bytes)}`);
	return h(
		`pre.value.${payload.kind}`,
		absence(payload) || draw(payload.text),
		rest,
	);
}
