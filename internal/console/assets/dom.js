// Builds and updates elements. A string only ever becomes a text node.

/** @typedef {Node | string | number | null | undefined | false | Child[]} Child */

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

/**
 * @param {Element} node
 * @param {Record<string, any>} attributes
 * @param {Child[]} children
 */
function fill(node, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (name === "style") Object.assign(node.style, value);
		else if (HANDLERS.includes(name)) node[name] = value;
		else if (value !== false && value != null)
			node.setAttribute(name, value === true ? "" : value);
	}
	node.append(
		...children.flat(Infinity).filter((child) => child || child === 0),
	);
	return node;
}

/**
 * Makes an element from a name with classes, such as "div.card".
 * @param {string} name
 * @param {...(Child | Record<string, any>)} rest attributes, if any, and then children
 * @returns {HTMLElement}
 */
export function h(name, ...rest) {
	const [tag, ...classes] = name.split(".");
	const node = document.createElement(tag);
	node.classList.add(...classes.filter(Boolean));
	const hasAttributes = rest[0]?.constructor === Object;
	return fill(node, hasAttributes ? rest.shift() : {}, rest);
}

/**
 * @param {string} tag
 * @param {Record<string, any>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
	return fill(
		document.createElementNS("http://www.w3.org/2000/svg", tag),
		attributes,
		children,
	);
}

/**
 * Gives parent these children by changing only what differs, so that focus,
 * selections and transitions outlast an update.
 * @param {Element} parent
 * @param {...Child} children
 */
export function show(parent, ...children) {
	patchChildren(parent, h("div", children));
}

/** @param {Node} old @param {Node} next */
function patchChildren(old, next) {
	const wanted = [...next.childNodes];
	for (const [i, child] of wanted.entries()) {
		if (old.childNodes[i]) patch(old.childNodes[i], child);
		else old.append(child);
	}
	while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

/** @param {Node} old @param {Node} next */
function patch(old, next) {
	if (old.nodeName !== next.nodeName) {
		old.replaceWith(next);
	} else if (old.nodeType === Node.TEXT_NODE) {
		if (old.data !== next.data) old.data = next.data;
	} else {
		for (const name of old.getAttributeNames()) {
			if (!next.hasAttribute(name)) old.removeAttribute(name);
		}
		for (const { name, value } of next.attributes) {
			if (old.getAttribute(name) === value) continue;
			// The content policy allows styles only by this way.
			if (name === "style") old.style.cssText = next.style.cssText;
			else old.setAttribute(name, value);
		}
		for (const name of HANDLERS) old[name] = next[name];
		patchChildren(old, next);
	}
}
