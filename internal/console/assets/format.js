// Numbers and times for people. A negative number stands for one that is not known.

const UNKNOWN = "–";

/** @param {number} value */
export function count(value) {
	return value >= 0 ? Math.round(value).toLocaleString("en") : UNKNOWN;
}

/** @param {number} value @param {string} noun */
export function plural(value, noun) {
	return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
	if (!(value >= 0)) return UNKNOWN;
	const units = ["B", "KiB", "MiB", "GiB", "TiB"];
	const power = Math.min(
		Math.floor(Math.log2(Math.max(value, 1)) / 10),
		units.length - 1,
	);
	return `${(value / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} value */
export function rate(value) {
	if (!(value >= 0)) return UNKNOWN;
	return value > 0 && value < 10 ? value.toFixed(1) : count(value);
}

/** In the visitor's own zone. @param {number} ms */
export function moment(ms) {
	const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
	if (ms < 0 || Number.isNaN(local.getTime())) return UNKNOWN;
	return local.toISOString().replace("T", " ").replace("Z", "");
}
