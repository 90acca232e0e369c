/* What every page needs: elements, embedded data, the view in the URL's fragment, and the theme.
 * The scripts of this folder are joined into one, in the order that assets.c gives. They never parse markup, so names
 * stay text. They also run in an SVG document, which has no body and makes no HTML elements by default. */
/* exported html, svg, embedded, view, themeButton, notesOf, placeNear */
"use strict";

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
    return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function html(tag, attributes = {}, ...children) {
    const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
    return /** @type {HTMLElementTagNameMap[Tag]} */ (fill(element, attributes, children));
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes = {}, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name */
function embedded(name) {
    return Array.from(document.querySelectorAll(`script[data-name="${name}"]`), (part) => part.textContent).join("");
}

/** The state of an entry of the history that this page has shown. */
const VISITED = "visited";

/** All that the reader has chosen. It lives in the fragment, so that a link, a reload and Back keep it. */
const view = {
    values: new URLSearchParams(location.hash.slice(1)),
    /** @type {(() => void)[]} */
    listeners: [],

    /** @param {string} key */
    get(key) {
        return this.values.get(key) ?? "";
    },

    /** @param {string} key */
    isOn(key) {
        return !["", "0", "false", "no", "off"].includes(this.get(key).toLowerCase());
    },

    /**
     * The change that turns a switch the other way.
     * @param {string} key
     */
    flipped(key) {
        return { [key]: this.isOn(key) ? "" : "1" };
    },

    /**
     * @param {Record<string, string>} changes "" gives a key its default.
     * @param {boolean} isStep Whether Back should undo it.
     */
    set(changes, isStep = true) {
        const before = this.values.toString();
        for (const [key, value] of Object.entries(changes)) {
            if (value) this.values.set(key, value);
            else this.values.delete(key);
        }
        if (this.values.toString() === before) return;
        this.listeners.forEach((listener) => listener());
        history[isStep ? "pushState" : "replaceState"](VISITED, "", `${location.href.split("#")[0]}#${this.values}`);
    },

    /** @param {() => void} listener Runs now, and after every change. */
    watch(listener) {
        this.listeners.push(listener);
        listener();
    },
};

history.replaceState(VISITED, "");
addEventListener("hashchange", () => {
    const theme = view.get("theme");
    view.values = new URLSearchParams(location.hash.slice(1));
    // The theme is no step, so Back and Forward leave it as it is.
    if (history.state === VISITED && view.get("theme") !== theme) return view.set({ theme }, false);
    history.replaceState(VISITED, "");
    view.listeners.forEach((listener) => listener());
});

function themeButton() {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const button = html("button", { class: "control theme", "aria-keyshortcuts": "d" });
    const usual = () => (system.matches ? "dark" : "light");
    const chosen = () => (["dark", "light"].includes(view.get("theme")) ? view.get("theme") : usual());
    const other = () => (chosen() === "dark" ? "light" : "dark");
    const apply = () => {
        document.documentElement.setAttribute("data-theme", chosen());
        button.textContent = other() === "dark" ? "Dark" : "Light";
    };
    button.addEventListener("click", () => view.set({ theme: other() === usual() ? "" : other() }, false));
    system.addEventListener("change", apply);
    view.watch(apply);
    return button;
}

/** @param {string[]} notes */
function notesOf(notes) {
    return notes.map((note) => html("p", { class: "note" }, note));
}

/**
 * Shows a tooltip beside a point of the window, on the side where it has room.
 * @param {HTMLElement} tooltip
 * @param {number} x
 * @param {number} y
 */
function placeNear(tooltip, x, y) {
    const gap = 16;
    tooltip.hidden = false;
    const { width, height } = tooltip.getBoundingClientRect();
    tooltip.style.left = `${Math.max(4, Math.min(x + gap, innerWidth - width - gap))}px`;
    tooltip.style.top = `${y + gap + height < innerHeight ? y + gap : Math.max(4, y - gap - height)}px`;
}
