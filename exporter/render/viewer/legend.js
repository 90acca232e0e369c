/* The words around the picture: what its colours, widths and keys mean, and what a search has found. */
/* global html, swatch, formatValue, formatShare */
/* exported legendOf, legendOfKeys, describeMatches, describeSelection */

const CODE_LEGEND = [
    ["user1", "your code"],
    ["library1", "libraries"],
    ["runtime1", "runtime and allocator"],
];
const CHANGE_LEGEND = [
    ["grew3", "grew"],
    ["shrank3", "shrank"],
    ["same", "unchanged"],
];
const DIFF_LEGEND = [
    ["new", "new"],
    ["gone", "gone"],
];
const KEYS = [
    ["← ↑ ↓ →", "move"],
    ["Enter", "zoom"],
    ["Backspace", "zoom out"],
    ["Esc", "reset"],
    ["/", "search"],
    ["n", "next match"],
    ["t", "type"],
    ["d", "dark or light"],
];
const CALL_KEYS = [
    ["c", "callers"],
    ["w", "who calls it"],
    ["f", "fold"],
];

/** @param {Graph} graph */
function legendOfKeys(graph) {
    const keys = [...KEYS, ...(graph.strings.showsHolders ? [["c", "invert"]] : CALL_KEYS)].map(([key, meaning]) =>
        html("span", {}, html("kbd", {}, key), meaning),
    );
    return html("div", { class: "legend keys" }, ...keys);
}

/** @param {Tree} tree */
function describeDirection({ settings, graph }) {
    if (!settings.callers) return "Callers are above what they call.";
    const first = settings.of < 0 ? "its site" : graph.shortName(settings.of);
    return `Each stack starts at ${first}, and callers are below what they call.`;
}

/** @param {Search} search */
function describeQuery(search) {
    if (search.query.isSite) return "The search counts only the stacks of this one site.";
    return search.hidesLongerNames() ? "The search found this exact name; a part of it finds others too." : "";
}

/**
 * @param {Tree} tree
 * @param {Picture} picture
 * @param {Search | null} search
 */
function legendOf(tree, { rows, isCut }, search) {
    const { isSigned, isDiff, settings, root } = tree;
    const { showsHolders } = tree.graph.strings;
    const colours = isSigned
        ? [...CHANGE_LEGEND, ...(isDiff ? DIFF_LEGEND : [])]
        : showsHolders
          ? []
          : [...CODE_LEGEND];
    if (isSigned && root.variance > 0) colours.push(["grew0", "within sampling noise"]);
    if (rows.some((row) => row.some((box) => box.state === "holds")))
        colours.push(["beacon", "holds a match that is not drawn"]);
    const width = isDiff && !settings.changesOnly ? "the larger of its sizes before and after" : "its change";
    const sentences = [
        isSigned ? `A stack is as wide as ${width}.` : "",
        showsHolders ? "" : describeDirection(tree),
        settings.fold ? "⋯ stands for a run of library and runtime frames." : "",
        search ? describeQuery(search) : "",
        isCut ? "Narrow stacks go deeper: zoom in to follow them." : "",
    ];
    return [
        ...colours.map(([colour, meaning]) => html("span", {}, swatch(colour), meaning)),
        ...sentences.filter(Boolean).map((sentence) => html("span", {}, sentence)),
    ];
}

/**
 * A change has no share of a total, so a diff gives those of its two sizes.
 * @param {Search} search
 * @param {Call} top The call that is zoomed to.
 */
function describeMatches(search, top) {
    const { tree, found } = search;
    if (found.width === 0) return "No match";
    const [was, is] = [formatShare(found.before, tree.root.before), formatShare(found.after, tree.root.after)];
    const share = tree.isDiff
        ? ` (${tree.rangeOf(found)}, ${was} → ${is} of ${tree.wholeName})`
        : `, ${tree.shareOf(found)}`;
    const inside = top.parent ? search.widthIn(top) / found.width : 1;
    const outside = inside === 0 ? "; none in this zoom" : inside < 1 - 1e-9 ? "; some outside this zoom" : "";
    return `Matched: ${tree.amountOf(found)}${share}${outside}`;
}

/**
 * "" unless a filter of the command left stacks out.
 * @param {Tree} tree
 */
function describeSelection({ graph, settings, root, unit, isDiff }) {
    const { wholes } = graph.strings;
    if (!wholes) return "";
    const partAt = (/** @type {number} */ part, /** @type {number} */ moment) => {
        const whole = wholes[moment * graph.strings.types.length + settings.type];
        return `${formatValue(part, unit)} of ${formatValue(whole, unit)} (${formatShare(part, whole)})`;
    };
    const before = isDiff ? `${partAt(root.before, settings.before)} before, and ` : "";
    return `This is a selection: ${before}${partAt(root.after, settings.after)}${isDiff ? " after" : ""}.`;
}
