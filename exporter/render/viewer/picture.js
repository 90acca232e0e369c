/* Lays a tree out and draws it. Only boxes that can hold a label become elements; the others share one path for each
 * colour, and only the rows near the window are drawn. So the cost depends on the window, not on the profile. */
/* global svg, isNoise */
/* exported Picture, swatch, colourOf, fateOf */

const ROW = 20;
const PADDING = 5;
const LETTER = 7.25; // the width of one, in a 12 px monospace font
const LEAST_LABELLED = 2 * PADDING + 3 * LETTER;
const NARROWEST = 1;
const SPARE_ROWS = 80; // drawn beyond each edge of the window
const LEAST_READABLE = 2 * PADDING + 12 * LETTER;
const THIN_ROWS = 3; // drawn after the last that is worth its height
const THIN_SHARE = 0.25;
const BEACON = 4;
const KINDS = ["user", "library", "runtime", "runtime"];

/**
 * With `crowd`, it stands for that many children of the call, which are too narrow to draw.
 * A search gives it a `state`.
 * @typedef {{call: Call, x: number, width: number, row: number, crowd: number, state?: "match" | "holds" | "dimmed"}} Box
 */

/** @param {string} colour */
function swatch(colour) {
    return svg("svg", { viewBox: "0 0 11 11" }, svg("rect", { class: colour, width: 11, height: 11, rx: 3 }));
}

/**
 * "new" or "gone" for what only one side of a diff has, and otherwise "".
 * @param {Tree} tree
 * @param {Call} call
 */
function fateOf(tree, { before, after }) {
    if (!tree.isDiff || before === after) return "";
    return before === 0 ? "new" : after === 0 ? "gone" : "";
}

/**
 * @param {Tree} tree
 * @param {Call} call
 */
function colourOf(tree, call) {
    if (!tree.isSigned) {
        const kind = call.parent ? KINDS[tree.graph.frames.kind[call.frame]] : "runtime";
        return kind + (tree.nameOf(call).length % 3);
    }
    const change = call.after - call.before;
    if (change === 0) return "same";
    const strength = isNoise(call) ? 0 : Math.min(3, 1 + Math.floor((3 * Math.abs(change)) / call.width));
    return (strength > 0 && fateOf(tree, call)) || (change > 0 ? "grew" : "shrank") + strength;
}

/**
 * @param {string} letter
 * @returns {number}
 */
function columnsOf(letter) {
    return letter >= "\u2e80" ? 2 : 1;
}

/**
 * A name that is too long loses its qualifiers, and then its end.
 * @param {string} name
 * @param {number} columns
 */
function fitName(name, columns) {
    const text = name.length > columns ? name.replace(/^[^ ]*(::|\/)(?=.)/, "") : name;
    let used = 0;
    let kept = "";
    for (const letter of text) {
        used += columnsOf(letter);
        if (used > columns) return `${kept}…`;
        if (used < columns) kept += letter;
    }
    return text;
}

class Picture {
    constructor() {
        this.boxes = svg("g");
        this.outline = svg("rect", { class: "outline", height: ROW - 1, rx: 2, visibility: "hidden" });
        const label = "Flame graph. Arrow keys move between frames, and Enter zooms.";
        const attributes = { class: "picture", tabindex: 0, role: "application", "aria-label": label };
        this.element = svg("svg", attributes, this.boxes, this.outline);
        /** @type {Box[][]} */
        this.rows = [];
        /** Whether deeper rows were left out, for being nearly empty. */
        this.isCut = false;
        /** @type {Tree | null} */
        this.tree = null;
        this.drawn = { from: 0, to: 0 };
        document.addEventListener("scroll", () => this.drawMissingRows(), { capture: true, passive: true });
    }

    /**
     * @param {Tree} tree
     * @param {Call} top
     * @param {Search | null} search
     */
    show(tree, top, search) {
        const width = this.element.getBoundingClientRect().width + 1;
        this.tree = tree;
        this.rows = [];
        // Depth first, because the stacks of one branch then stay in the processor's cache.
        const waiting = top.width > 0 ? [{ call: top, x: 0, width, row: 0, crowd: 0 }] : [];
        for (let box = waiting.pop(); box; box = waiting.pop()) {
            (this.rows[box.row] ??= []).push(box);
            if (!box.crowd) waiting.push(...Picture.boxesBelow(tree, box, width / top.width).reverse());
        }
        const lastFull = this.rows.findLastIndex(
            (row) =>
                row.some((box) => Picture.isTelling(tree, box)) ||
                row.reduce((sum, box) => sum + box.width, 0) >= THIN_SHARE * width,
        );
        this.isCut = this.rows.splice(lastFull + 1 + THIN_ROWS).length > 0;
        search?.light(this.rows);
        this.element.setAttribute("height", String(this.rows.length * ROW));
        this.draw();
    }

    /**
     * Any label on the user's code is worth a row. A tower of library frames is so only if its names can be read.
     * @param {Tree} tree
     * @param {Box} box
     */
    static isTelling(tree, { call, width, crowd }) {
        const isOwn = tree.graph.strings.showsHolders || KINDS[tree.graph.frames.kind[call.frame]] === "user";
        return !crowd && width >= (isOwn ? LEAST_LABELLED : LEAST_READABLE);
    }

    /**
     * @param {Tree} tree
     * @param {Box} parent
     * @param {number} scale
     */
    static boxesBelow(tree, parent, scale) {
        /** @type {Box[]} */
        const boxes = [];
        const rest = { call: parent.call, x: parent.x, width: 0, row: parent.row + 1, crowd: 0 };
        for (const call of tree.childrenOf(parent.call)) {
            const width = call.width * scale;
            if (width >= NARROWEST) {
                boxes.push({ call, x: rest.x, width, row: rest.row, crowd: 0 });
                rest.x += width;
            } else {
                rest.width += width;
                rest.crowd++;
            }
        }
        return rest.width >= NARROWEST ? [...boxes, rest] : boxes;
    }

    rowsInWindow() {
        const from = Math.floor(-this.element.getBoundingClientRect().top / ROW);
        const clamp = (/** @type {number} */ row) => Math.max(0, Math.min(row, this.rows.length));
        return { from: clamp(from), to: clamp(from + Math.ceil(innerHeight / ROW) + 1) };
    }

    drawMissingRows() {
        const { from, to } = this.rowsInWindow();
        if (from < this.drawn.from || to > this.drawn.to) this.draw();
    }

    draw() {
        const { tree } = this;
        if (!tree) return;
        const { from, to } = this.rowsInWindow();
        this.drawn = { from: Math.max(0, from - SPARE_ROWS), to: to + SPARE_ROWS };
        const elements = document.createDocumentFragment();
        /** @type {Map<string, string>} */
        const paths = new Map();
        let beacons = "";
        for (const box of this.rows.slice(this.drawn.from, this.drawn.to).flat()) {
            const colour = box.crowd ? "crowd" : colourOf(tree, box.call);
            const state = !box.state ? "" : box.state === "match" ? " match" : " dimmed";
            const width = box.width > 3 ? box.width - 1 : box.width;
            if (box.state === "holds" || (box.state === "match" && width < BEACON)) beacons += Picture.beacon(box);
            if (box.width >= LEAST_LABELLED && !box.crowd) {
                elements.append(Picture.labelled(tree, box, colour, state));
            } else {
                const shape = `M${box.x.toFixed(1)} ${box.row * ROW}h${width.toFixed(1)}v${ROW - 1}H${box.x.toFixed(1)}`;
                paths.set(colour + state, (paths.get(colour + state) ?? "") + shape);
            }
        }
        for (const [classes, shapes] of paths) elements.append(svg("path", { class: classes, d: shapes }));
        if (beacons) elements.append(svg("path", { class: "beacon", d: beacons }));
        this.boxes.replaceChildren(elements);
    }

    /**
     * A line at the foot of a box, which can be seen however narrow that is.
     * @param {Box} box
     */
    static beacon({ x, width, row }) {
        const length = Math.max(width - 1, 2 * BEACON);
        return `M${Math.max(0, x + width - 1 - length)} ${(row + 1) * ROW - 1}h${length}v${-BEACON}h${-length}z`;
    }

    /**
     * @param {Tree} tree
     * @param {Box} box
     * @param {string} colour
     * @param {string} state
     */
    static labelled(tree, { call, x, width, row }, colour, state) {
        const columns = Math.floor((width - 2 * PADDING) / LETTER);
        const mark = call.folded ? "⋯ " : "";
        const name = tree.shortNameOf(call);
        const amount = `${fateOf(tree, call)} ${tree.amountOf(call)}`.trim();
        const y = row * ROW;
        const frame = svg(
            "g",
            { class: `frame${state}`, "aria-label": tree.nameOf(call) },
            svg("rect", { class: colour, x, y, width: width - 1, height: ROW - 1, rx: 2 }),
            svg("text", { x: x + PADDING, y: y + 14 }, mark + fitName(name, columns - mark.length)),
        );
        const needed = Array.from(mark + name + amount, columnsOf).reduce((sum, one) => sum + one, 2);
        if (needed <= columns)
            frame.append(svg("text", { class: "amount", x: x + width - PADDING, y: y + 14 }, amount));
        return frame;
    }

    /** @param {MouseEvent} event */
    boxAt(event) {
        const { left, top } = this.element.getBoundingClientRect();
        const x = event.clientX - left;
        return this.rows[Math.floor((event.clientY - top) / ROW)]?.find((box) => box.x <= x && x < box.x + box.width);
    }

    /** @param {Box | undefined} box */
    mark(box) {
        this.outline.setAttribute("visibility", box ? "visible" : "hidden");
        if (!box) return;
        this.outline.setAttribute("x", String(box.x));
        this.outline.setAttribute("y", String(box.row * ROW));
        this.outline.setAttribute("width", String(Math.max(1, box.width - 1)));
    }
}
