import { send } from "./api.js";
import { h } from "./dom.js";
import { card, field, form, input, select } from "./widgets.js";

/** @param {{mechanisms: string[]}} session @param {(session: object) => void} enter */
export function loginPage({ mechanisms }, enter) {
	document.title = "Log in · Tidemark";
	const mechanism = select("mechanism", mechanisms);
	const byPassword = [
		field("User", input("user", { autocomplete: "username" })),
		field(
			"Password",
			input("password", { type: "password", autocomplete: "current-password" }),
		),
	];
	const byToken = field("Token", input("token", { type: "password" }));
	mechanism.onchange = () => {
		byToken.hidden = mechanism.value !== "OAUTHBEARER";
		for (const part of byPassword) part.hidden = !byToken.hidden;
	};
	mechanism.onchange();
	const logIn = async (credentials) =>
		enter(await send("console/session", credentials));
	const note = isSecureContext
		? h(
				"p.note",
				"Use the credentials of a Kafka client. You see what its ACLs allow.",
			)
		: h(
				"p.note.warn",
				"This page came without TLS, so your credentials travel in the clear.",
			);
	const fields = [field("Mechanism", mechanism), byPassword, byToken];
	return h(
		"div.login",
		card("Log in to the cluster", null, note, form("Log in", logIn, fields)),
	);
}
