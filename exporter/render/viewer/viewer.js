/* The interactive flame graph: its controls, breadcrumb, mouse and keyboard. Each control changes `view`, and the
 * whole viewer follows from that. */
/* global html, view, placeNear, formatValue, formatChange, formatShare, typeLabel, Tree, Picture, swatch, describeBox */
/* exported Viewer */

const MOST_CRUMBS = 7;
const CODE_LEGEND = [
    ["user1", "your code"],
    ["library1", "libraries"],
    ["runtime1", "runtime and allocator"],
];
const CHANGE_LEGEND = [
    ["grew3", "grew"],
    ["shrank3", "shrank"],
    ["same", "unchanged"],
    ["grew0", "within sampling noise"],
];
const KEYS = [
    ["← ↑ ↓ →", "move"],
    ["Enter", "zoom"],
    ["Backspace", "zoom out"],
    ["Esc", "reset"],
    ["/", "search"],
    ["t", "type"],
    ["c", "callers"],
    ["d", "dark or light"],
];

/**
 * The text matches as it stands, or as a regular expression if it is one. Letter case is ignored.
 * @param {Graph} graph
 * @param {string} text
 */
function matchNames(graph, text) {
    const literal = text.replace(/[^\w\s]/g, "\\$&");
    let pattern;
    try {
        pattern = new RegExp(`${literal}|${new RegExp(text).source}`, "i");
    } catch {
        pattern = new RegExp(literal, "i");
    }
    const { names, shortNames } = graph.strings;
    return Uint8Array.from(names, (name, i) =>
        Number(pattern.test(name) || (shortNames[i] && pattern.test(shortNames[i]))),
    );
}

/**
 * @param {string} label
 * @param {string} key Of `view`.
 * @param {Attributes} attributes
 */
function toggle(label, key, attributes) {
    const button = html("button", { class: "control", ...attributes }, label);
    view.watch(() => button.setAttribute("aria-pressed", String(Boolean(view.get(key)))));
    return button;
}

class Viewer {
    /**
     * @param {HTMLElement} parent
     * @param {() => {graph: Graph, before: number, after: number}} source What to show; asked after each change of `view`.
     */
    constructor(parent, source) {
        this.source = source;
        this.types = html("select", { class: "control", "aria-label": "Sample type" });
        this.heaps = html("select", { class: "control", "aria-label": "Heap" });
        this.callers = toggle("Callers", "callers", {
            title: "Turn each stack over, so that its innermost frame is on top",
            "aria-keyshortcuts": "c",
        });
        this.changesOnly = toggle("Changes only", "changes", { title: "Make each stack as wide as its change" });
        this.search = html("input", {
            class: "control",
            type: "search",
            placeholder: "Search names",
            "aria-label": "Search",
            spellcheck: "false",
        });
        this.matchedShare = html("span", { class: "matches", role: "status" });
        this.breadcrumb = html("nav", { class: "breadcrumb", "aria-label": "Zoom" });
        this.total = html("span", { class: "total" });
        this.picture = new Picture();
        this.nothing = html("p", { class: "nothing" });
        this.legend = html("div", { class: "legend" });
        this.tooltip = html("div", { class: "tooltip", role: "tooltip", "aria-live": "polite", hidden: "" });
        const controls = [this.types, this.heaps, this.callers, this.changesOnly, this.matchedShare, this.search];
        const trail = html("div", { class: "trail" }, this.breadcrumb, this.total);
        const keys = KEYS.map(([key, meaning]) => html("span", {}, html("kbd", {}, key), meaning));
        parent.append(html("div", { class: "bar" }, html("div", { class: "controls" }, ...controls), trail));
        parent.append(
            this.picture.element,
            this.nothing,
            this.legend,
            html("div", { class: "legend" }, ...keys),
            this.tooltip,
        );

        this.tree = new Tree(source().graph, this.settings());
        this.top = this.tree.root;
        /** @type {Box | undefined} The box under the pointer, or the one that the keys have reached. */
        this.current = undefined;
        /** @type {{text: string, tree: Tree, matches: Uint8Array, found: Call, widest: number} | null} */
        this.searched = null;
        this.listenToControls();
        this.listenToPicture(parent);
        view.watch(() => this.update());
    }

    /** @returns {TreeSettings} */
    settings() {
        const { graph, before, after } = this.source();
        const { types, heaps, defaultType } = graph.strings;
        const type = view.get("type") ? types.indexOf(view.get("type")) : -1;
        return {
            before,
            after,
            type: type < 0 ? defaultType : type,
            heap: heaps.indexOf(view.get("heap")),
            callers: Boolean(view.get("callers")),
            changesOnly: before >= 0 && Boolean(view.get("changes")),
        };
    }

    listenToControls() {
        this.types.addEventListener("change", () => view.set({ type: this.types.value }));
        this.heaps.addEventListener("change", () => view.set({ heap: this.heaps.value }));
        this.callers.addEventListener("click", () => view.set({ callers: view.get("callers") ? "" : "1", zoom: "" }));
        this.changesOnly.addEventListener("click", () => view.set({ changes: view.get("changes") ? "" : "1" }));
        this.search.addEventListener("input", () => view.set({ search: this.search.value }, false));
        addEventListener("keydown", (event) => {
            const isShortcut = !event.altKey && (!(event.ctrlKey || event.metaKey) || event.key === "f");
            if (isShortcut && this.press(event)) event.preventDefault();
        });
    }

    /** @param {HTMLElement} parent */
    listenToPicture(parent) {
        const { element } = this.picture;
        element.addEventListener("mousemove", (event) =>
            this.point(this.picture.boxAt(event), event.clientX, event.clientY),
        );
        element.addEventListener("mouseleave", () => this.point(undefined));
        element.addEventListener("blur", () => this.point(undefined));
        element.addEventListener("click", (event) => {
            const box = this.picture.boxAt(event);
            if (box) this.zoom(box.row === 0 ? (box.call.parent ?? box.call) : box.call);
        });
        let width = parent.clientWidth;
        new ResizeObserver(() => {
            if (parent.clientWidth === width) return;
            width = parent.clientWidth;
            requestAnimationFrame(() => this.update());
        }).observe(parent);
    }

    update() {
        const { graph } = this.source();
        const settings = this.settings();
        if (graph !== this.tree.graph || JSON.stringify(settings) !== JSON.stringify(this.tree.settings))
            this.tree = new Tree(graph, settings);
        this.top = this.tree.find(view.get("zoom"));
        this.updateControls();
        this.updateSearch();
        this.updateBreadcrumb();
        this.updateLegend();
        this.point(undefined);
        this.picture.show(this.tree, this.top, this.searched?.matches ?? null);
    }

    updateControls() {
        const { settings, graph, isDiff, root } = this.tree;
        const { types, heaps } = graph.strings;
        const option = (/** @type {string} */ value, /** @type {string} */ label) => html("option", { value }, label);
        const labelOf = (/** @type {string} */ type) =>
            typeLabel(type) === type ? type : `${typeLabel(type)} (${type})`;
        this.types.replaceChildren(...types.map((type) => option(type, labelOf(type))).reverse());
        this.types.value = types[settings.type];
        this.heaps.replaceChildren(option("", "All heaps"), ...heaps.map((heap) => option(heap, `${heap} heap`)));
        this.heaps.value = heaps[settings.heap] ?? "";
        this.heaps.hidden = heaps.length < 2;
        this.changesOnly.hidden = !isDiff;
        this.callers.textContent = graph.strings.showsHolders ? "Inverted" : "Callers";
        this.nothing.hidden = root.width > 0;
        this.nothing.textContent = `Nothing to draw: ${settings.changesOnly ? "no stack changed" : "there are no samples of this type"}.`;
    }

    /** @param {Call} call */
    amountOf(call) {
        return (this.tree.isSigned ? formatChange : formatValue)(call.after - call.before, this.tree.unit);
    }

    updateSearch() {
        const text = view.get("search");
        const { tree } = this;
        if (this.search.value !== text) this.search.value = text;
        if (!text) {
            this.searched = null;
        } else if (this.searched?.text !== text || this.searched.tree !== tree) {
            const matches = matchNames(tree.graph, text);
            this.searched = { text, tree, matches, ...tree.search(matches) };
        }
        const found = this.searched?.found;
        const share = found && `Matched: ${this.amountOf(found)}, ${formatShare(found.width, tree.root.width)} of all`;
        this.matchedShare.textContent = found?.width === 0 ? "No match" : (share ?? "");
    }

    updateBreadcrumb() {
        const { tree, top } = this;
        const path = Tree.pathOf(top);
        const shown = path.length > MOST_CRUMBS ? [path[0], ...path.slice(1 - MOST_CRUMBS)] : path;
        const crumbs = shown.flatMap((call, i) => {
            const label = i === 1 && call.depth > 1 ? "…" : tree.shortNameOf(call);
            const button = html("button", { title: tree.nameOf(call) }, label);
            button.addEventListener("click", () => this.zoom(call));
            return i > 0 ? [html("span", {}, "›"), button] : [button];
        });
        this.breadcrumb.replaceChildren(...crumbs);
        const range = `${formatValue(top.before, tree.unit)} → ${formatValue(top.after, tree.unit)}`;
        const remark = tree.isDiff ? range : top.parent ? `${formatShare(top.width, tree.root.width)} of all` : "";
        this.total.replaceChildren(html("b", {}, this.amountOf(top)), remark && ` (${remark})`);
    }

    updateLegend() {
        const { isSigned, isDiff, settings, root } = this.tree;
        this.legend.hidden = this.tree.graph.strings.showsHolders && !isSigned;
        const keys = isSigned ? CHANGE_LEGEND.slice(0, root.variance > 0 ? 4 : 3) : CODE_LEGEND;
        this.legend.replaceChildren(...keys.map(([colour, meaning]) => html("span", {}, swatch(colour), meaning)));
        const width = isDiff && !settings.changesOnly ? "the larger of its sizes before and after" : "its change";
        if (isSigned) this.legend.append(html("span", {}, `A stack is as wide as ${width}.`));
        this.legend.append(
            html(
                "span",
                {},
                settings.callers ? "Callers are below what they call." : "Callers are above what they call.",
            ),
        );
    }

    /** @param {Call} call */
    zoom(call) {
        view.set({ zoom: this.tree.addressOf(call) });
        const { element } = this.picture;
        element.focus({ preventScroll: true });
        if (element.getBoundingClientRect().top < this.total.getBoundingClientRect().bottom) element.scrollIntoView();
    }

    /** @param {Box | undefined} box */
    point(box, x = 0, y = 0) {
        if (box !== this.current) {
            this.current = box;
            this.picture.mark(box);
            this.tooltip.replaceChildren(...(box ? describeBox(this.tree, box, this.top) : []));
        }
        if (box) placeNear(this.tooltip, x, y);
        else this.tooltip.hidden = true;
    }

    /** @param {string} key An arrow. */
    move(key) {
        const { rows, outline } = this.picture;
        const from = this.current ?? rows[0]?.[0];
        if (!from) return;
        const row = rows[from.row].filter((box) => !box.crowd || box === from);
        const to = {
            ArrowLeft: row[row.indexOf(from) - 1],
            ArrowRight: row[row.indexOf(from) + 1],
            ArrowUp: rows[from.row - 1]?.find(
                (box) => !box.crowd && box.call === (from.crowd ? from.call : from.call.parent),
            ),
            ArrowDown: rows[from.row + 1]?.find((box) => !box.crowd && box.call.parent === from.call),
        }[key];
        this.picture.mark(to ?? from);
        outline.scrollIntoView({ block: "nearest" });
        const { left, bottom } = outline.getBoundingClientRect();
        this.point(to ?? from, left, bottom - 8);
    }

    /**
     * Whether the key was ours.
     * @param {KeyboardEvent} event
     */
    press({ key, target, ctrlKey, metaKey }) {
        if (target === this.search) return this.pressInSearch(key);
        if (key === "/" || ctrlKey || metaKey) {
            this.search.focus();
            this.search.select();
            return true;
        }
        if (target instanceof HTMLSelectElement) return false;
        const isInPicture = target === this.picture.element;
        const shortcut = /^[a-z]$/.test(key) && document.querySelector(`button[aria-keyshortcuts="${key}"]`);
        if (shortcut instanceof HTMLElement) shortcut.click();
        else if (key === "t")
            view.set({ type: this.types.options[(this.types.selectedIndex + 1) % this.types.length].value });
        else if (key === "Escape") view.set({ zoom: "", search: "" });
        else if (key === "Backspace") this.zoom(this.top.parent ?? this.top);
        else if (key === "Enter" && isInPicture) this.zoom(this.current?.call ?? this.top);
        else if (key.startsWith("Arrow") && isInPicture) this.move(key);
        else return false;
        return true;
    }

    /** @param {string} key */
    pressInSearch(key) {
        if (key === "Escape") {
            view.set({ search: "" }, false);
            this.picture.element.focus({ preventScroll: true });
        } else if (key === "Enter" && this.searched && this.searched.widest >= 0) {
            this.zoom(this.tree.firstMatch(this.searched.widest, this.searched.matches));
        }
        return key === "Escape" || key === "Enter";
    }
}
