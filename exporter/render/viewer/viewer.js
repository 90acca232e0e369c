/* The interactive flame graph: its controls, breadcrumb and keys. Each control changes `view`, and the whole viewer
 * follows from that. */
/* global html, view, typeLabel, Tree, Search, Picture, Cursor, describeBox, legendOf, legendOfKeys, describeMatches,
   describeSelection */
/* exported Viewer */

const MOST_CRUMBS = 7;
const NO_SEARCH = { search: "", file: "", site: "" };

class Viewer {
    /**
     * @param {HTMLElement} parent
     * @param {() => {graph: Graph, before: number, after: number}} source What to show; asked after each change of `view`.
     */
    constructor(parent, source) {
        this.parent = parent;
        this.source = source;
        this.picture = new Picture();
        this.cursor = new Cursor(this.picture, {
            describe: (box) => describeBox(this.tree, box, this.top),
            open: (box) => this.zoom(box.row === 0 ? (box.call.parent ?? box.call) : box.call),
            buttons: (box) => this.buttonsFor(box),
        });
        this.types = this.list("Sample type", "type");
        this.heaps = this.list("Heap", "heap");
        this.callers = this.button("Callers", () => this.turn(), {
            title: "Start each stack at its site, or at the function that is zoomed to, with its callers below",
            "aria-keyshortcuts": "c",
        });
        this.fold = this.button("Fold libraries", () => view.set({ ...view.flipped("fold"), zoom: "" }), {
            title: "Draw each run of library and runtime frames as one box",
            "aria-keyshortcuts": "f",
        });
        this.changesOnly = this.button("Changes only", () => view.set(view.flipped("changes")), {
            title: "Make each stack as wide as its change",
        });
        this.field = html("input", {
            class: "control",
            type: "search",
            placeholder: "Search names",
            "aria-label": "Search",
            spellcheck: "false",
            autocapitalize: "off",
        });
        this.matches = html("span", { class: "matches", role: "status" });
        this.next = this.button("Next match", () => this.goToNextMatch(), { "aria-keyshortcuts": "n" });
        this.breadcrumb = html("nav", { class: "breadcrumb", "aria-label": "Zoom" });
        this.whoCalls = this.button("Who calls it?", () => this.showCallersOf(this.top.name), {
            title: "Gather this function from every stack, with all its callers below",
        });
        this.total = html("span", { class: "total" });
        this.selection = html("p", { class: "faint selection" });
        this.nothing = html("p", { class: "nothing" });
        this.legend = html("div", { class: "legend" });
        this.arrange();

        this.tree = new Tree(source().graph, this.settings());
        this.top = this.tree.root;
        /** @type {Search | null} */
        this.search = null;
        this.listen();
        view.watch(() => this.update());
    }

    arrange() {
        const switches = [this.types, this.heaps, this.callers, this.fold, this.changesOnly];
        const finder = html("div", { class: "finder" }, this.matches, this.next, this.field);
        const trail = html("div", { class: "trail" }, this.breadcrumb, this.total, this.whoCalls);
        const bar = html("div", { class: "bar" }, html("div", { class: "controls" }, ...switches, finder), trail);
        const below = [this.nothing, this.legend, legendOfKeys(this.source().graph), this.cursor.tooltip];
        this.parent.append(this.selection, bar, this.picture.element, ...below);
    }

    /** A control that the pointer has used gives the keys back to the picture. One that keys have reached keeps them. */
    focus() {
        this.picture.element.focus({ preventScroll: true });
    }

    /**
     * @param {string} label
     * @param {() => void} act
     * @param {Attributes} attributes
     */
    button(label, act, attributes = {}) {
        const button = html("button", { class: "control", ...attributes }, label);
        button.addEventListener("click", (event) => {
            act();
            if (event.detail > 0) this.focus();
        });
        return button;
    }

    /**
     * @param {string} label
     * @param {string} key Of `view`.
     */
    list(label, key) {
        const list = html("select", { class: "control", "aria-label": label });
        let isByKeys = false;
        list.addEventListener("keydown", () => (isByKeys = true));
        for (const name of ["keyup", "blur"]) list.addEventListener(name, () => (isByKeys = false));
        list.addEventListener("change", () => {
            view.set({ [key]: list.value });
            if (!isByKeys) this.focus();
        });
        return list;
    }

    /** @param {Box} box */
    buttonsFor({ call, crowd }) {
        const buttons = [this.button("Zoom in", () => this.zoom(call))];
        if (!crowd && this.canGather(call))
            buttons.push(this.button("Who calls it?", () => this.showCallersOf(call.name)));
        return [...buttons, this.button("Close", () => this.cursor.leave())];
    }

    /** @returns {TreeSettings} */
    settings() {
        const { graph, before, after } = this.source();
        const { types, heaps, defaultType, showsHolders } = graph.strings;
        const type = view.get("type") ? types.indexOf(view.get("type")) : -1;
        return {
            before,
            after,
            type: type < 0 ? defaultType : type,
            heap: heaps.indexOf(view.get("heap")),
            callers: view.isOn("callers"),
            of: view.isOn("callers") && view.get("of") ? graph.keys().indexOf(view.get("of")) : -1,
            fold: !showsHolders && view.isOn("fold"),
            changesOnly: before >= 0 && view.isOn("changes"),
        };
    }

    listen() {
        this.field.addEventListener("input", () => view.set({ ...NO_SEARCH, search: this.field.value }, false));
        addEventListener("keydown", (event) => {
            if (!event.altKey && !event.ctrlKey && !event.metaKey && this.press(event)) event.preventDefault();
        });
        let width = this.parent.clientWidth;
        new ResizeObserver(() => {
            if (this.parent.clientWidth === width) return;
            width = this.parent.clientWidth;
            requestAnimationFrame(() => this.update());
        }).observe(this.parent);
    }

    update() {
        const { graph } = this.source();
        const settings = this.settings();
        if (graph !== this.tree.graph || JSON.stringify(settings) !== JSON.stringify(this.tree.settings))
            this.tree = new Tree(graph, settings);
        this.top = this.tree.find(view.get("zoom"));
        this.search = Search.ofView(this.tree, this.search);
        this.updateControls();
        this.updateWords();
        this.updateBreadcrumb();
        this.picture.show(this.tree, this.top, this.search);
        this.legend.replaceChildren(...legendOf(this.tree, this.picture, this.search));
        this.cursor.renew();
    }

    updateControls() {
        const { settings, graph, isDiff } = this.tree;
        const { types, heaps, showsHolders } = graph.strings;
        const option = (/** @type {string} */ value, /** @type {string} */ label) => html("option", { value }, label);
        const labelOf = (/** @type {string} */ type) =>
            typeLabel(type) === type ? type : `${typeLabel(type)} (${type})`;
        this.types.replaceChildren(...types.map((type) => option(type, labelOf(type))).reverse());
        this.types.value = types[settings.type];
        this.heaps.replaceChildren(option("", "All heaps"), ...heaps.map((heap) => option(heap, `${heap} heap`)));
        this.heaps.value = heaps[settings.heap] ?? "";
        this.heaps.hidden = heaps.length < 2;
        this.callers.textContent = showsHolders ? "Inverted" : "Callers";
        this.callers.ariaPressed = String(settings.callers);
        this.fold.hidden = showsHolders;
        this.fold.ariaPressed = String(settings.fold);
        this.changesOnly.hidden = !isDiff;
        this.changesOnly.ariaPressed = String(settings.changesOnly);
        this.whoCalls.hidden = !this.canGather(this.top);
        this.next.hidden = !this.search?.found.width;
        if (this.field.value !== view.get("search")) this.field.value = view.get("search");
    }

    updateWords() {
        const { tree, top, search } = this;
        const remark = tree.isDiff ? tree.rangeOf(top) : top.parent ? tree.shareOf(top) : "";
        this.total.replaceChildren(html("b", {}, tree.amountOf(top)), remark && ` (${remark})`);
        this.matches.textContent = search ? describeMatches(search, top) : "";
        this.selection.textContent = describeSelection(tree);
        this.selection.hidden = !this.selection.textContent;
        this.nothing.hidden = top.width > 0;
        const lack = top.parent ? "this function has no samples of this type" : "there are no samples of this type";
        this.nothing.textContent = `Nothing to draw: ${tree.settings.changesOnly ? "no stack changed" : lack}.`;
    }

    updateBreadcrumb() {
        const { tree, top } = this;
        const path = Tree.pathOf(top);
        const shown = path.length > MOST_CRUMBS ? [path[0], ...path.slice(1 - MOST_CRUMBS)] : path;
        const crumbs = shown.flatMap((call, i) => {
            const label = i === 1 && call.depth > 1 ? "…" : tree.shortNameOf(call);
            const button = html("button", { title: tree.nameOf(call) }, label);
            button.addEventListener("click", (event) => event.detail < 2 && this.zoom(call));
            return i > 0 ? [html("span", {}, "›"), button] : [button];
        });
        this.breadcrumb.replaceChildren(...crumbs);
    }

    /**
     * Whether all callers of its function are something else than the tree shows.
     * @param {Call} call
     */
    canGather(call) {
        return call.name >= 0 && call.name !== this.tree.settings.of && !this.tree.graph.strings.showsHolders;
    }

    /** @param {number} name -1 for every site. */
    showCallersOf(name) {
        this.go({ callers: "1", of: name < 0 ? "" : this.tree.graph.keys()[name], zoom: "" });
    }

    /** The callers view opens on the function that the reader has singled out, by a zoom or a search. */
    turn() {
        const chosen = this.top.parent ? this.top.name : (this.search?.onlyName() ?? -1);
        const of = chosen < 0 ? "" : this.tree.graph.keys()[chosen];
        view.set({ ...view.flipped("callers"), of: this.tree.settings.callers ? "" : of, zoom: "" });
    }

    /** @param {Call} call */
    zoom(call) {
        this.go(call.parent ? { zoom: this.tree.addressOf(call) } : { zoom: "", of: "" });
    }

    /** @param {Record<string, string>} changes Of `view`, which give the picture another top. */
    go(changes) {
        view.set(changes);
        this.focus();
        const { element } = this.picture;
        if (element.getBoundingClientRect().top < Math.max(0, this.total.getBoundingClientRect().bottom))
            element.scrollIntoView();
    }

    /** A match that the tree leaves out is shown in its whole stack. */
    goToNextMatch() {
        const stack = this.search?.nextStack() ?? -1;
        if (stack < 0) return;
        let call = this.search?.visit(stack);
        if (!call) {
            view.set({ callers: "", of: "", fold: "", zoom: "" });
            call = this.search?.visit(stack);
        }
        if (call) this.zoom(call);
    }

    /**
     * Whether the key was ours.
     * @param {KeyboardEvent} event
     */
    press({ key, target }) {
        if (target === this.field) return this.pressInSearch(key);
        if (target instanceof HTMLInputElement) return false;
        const isOurs = target instanceof Node && this.parent.contains(target) && !(target instanceof HTMLSelectElement);
        const pointedAt = this.cursor.box?.call ?? this.top;
        const shortcut = /^[a-z]$/.test(key) && document.querySelector(`button[aria-keyshortcuts="${key}"]`);
        if (shortcut instanceof HTMLElement && !shortcut.hidden) shortcut.click();
        else if (key === "/") this.startSearch();
        else if (key === "t")
            view.set({ type: this.types.options[(this.types.selectedIndex + 1) % this.types.length].value });
        else if (key === "w" && this.canGather(pointedAt)) this.showCallersOf(pointedAt.name);
        else if (key === "Escape") view.set({ ...NO_SEARCH, zoom: "", of: "" });
        else if (key === "Backspace") this.zoom(this.top.parent ?? this.top);
        else if (key === "Enter" && target === this.picture.element) this.zoom(pointedAt);
        else if (key.startsWith("Arrow") && isOurs) this.cursor.move(key);
        else return false;
        return true;
    }

    startSearch() {
        this.field.focus();
        this.field.select();
    }

    /** @param {string} key */
    pressInSearch(key) {
        if (key === "Escape") {
            view.set(NO_SEARCH, false);
            this.focus();
        } else if (key === "Enter") {
            this.goToNextMatch();
        }
        return key === "Escape" || key === "Enter";
    }
}
