/* All that is known of one box. */
/* global html, swatch, colourOf, fateOf, formatValue, formatChange, formatShare, typeLabel, intervalOf, marginOf,
   isNoise */
/* exported describeBox */

const KIND_NAMES = ["your code", "library", "runtime", "allocator"];
const MOST_PLACES = 3;

/**
 * The files and lines of the call, the heaviest first.
 * @param {Tree} tree
 * @param {Call} call
 */
function placesOf(tree, call) {
    const { frames, strings } = tree.graph;
    /** @type {Map<number, number>} */
    const weights = new Map();
    for (const stack of tree.stacksOf(call)) {
        const weight = Math.abs(tree.sums.after[stack]) + Math.abs(tree.sums.before[stack]);
        const frame = tree.frameAt(stack, call.depth);
        if (weight > 0) weights.set(frame, (weights.get(frame) ?? 0) + weight);
    }
    const known = [...weights].filter(([frame]) => strings.files[frames.file[frame]]).sort((a, b) => b[1] - a[1]);
    const places = known.map(
        ([frame]) => strings.files[frames.file[frame]] + (frames.line[frame] ? `:${frames.line[frame]}` : ""),
    );
    const more = places.length - MOST_PLACES;
    return more > 1 ? [...places.slice(0, MOST_PLACES), `and ${more} more lines`] : places;
}

/**
 * @param {Tree} tree
 * @param {Call} call
 */
function diffRows(tree, call) {
    const { before, after, variance } = call;
    const change = after - before;
    const ratio = fateOf(tree, call) || (change > 0 ? "+" : "") + formatShare(change, Math.abs(before));
    const margin = `± ${formatValue(marginOf(variance), tree.unit)}`;
    return [
        [
            `${typeLabel(tree.graph.strings.types[tree.settings.type])}, change`,
            formatChange(change, tree.unit),
            change ? ratio : "",
        ],
        ...(variance > 0 ? [["95% interval", margin, isNoise(call) ? "within sampling noise" : ""]] : []),
        ["Before", formatValue(before, tree.unit), ""],
        ["After", formatValue(after, tree.unit), ""],
    ];
}

/**
 * @param {Tree} tree
 * @param {Call} call
 * @param {Call} top
 */
function valueRows(tree, call, top) {
    const format = (/** @type {number} */ value) => (tree.isSigned ? formatChange : formatValue)(value, tree.unit);
    let share = tree.shareOf(call);
    if (top.parent && top !== call) share += `, ${formatShare(call.width, top.width)} of this view`;
    const rows = [[typeLabel(tree.graph.strings.types[tree.settings.type]), format(call.after), share]];
    if (call.variance > 0 && !tree.isSigned) {
        const sampled = tree.stacksOf(call).reduce((sum, stack) => sum + tree.sums.sampled[stack], 0);
        const { low, high } = intervalOf(call.after, call.variance, sampled);
        rows.push(["95% interval", `${format(low)} to ${format(high)}`, ""]);
    }
    const itself = tree.childrenOf(call).reduce((rest, child) => rest - child.after, call.after);
    if (call.parent && !tree.settings.callers && itself !== 0)
        rows.push([call.folded ? "Of that, in this run" : "Of that, its own", format(itself), ""]);
    return rows;
}

/**
 * @param {Tree} tree
 * @param {Call} call
 */
function otherTypeRows(tree, call) {
    const { types, units } = tree.graph.strings;
    const others = [...types.keys()].filter((type) => type !== tree.settings.type);
    return others
        .slice(-8)
        .reverse()
        .map((type) => {
            const { before, after } = tree.sumsOf(type);
            const value = tree.stacksOf(call).reduce((sum, stack) => sum + after[stack] - before[stack], 0);
            return [typeLabel(types[type]), (tree.isDiff ? formatChange : formatValue)(value, units[type]), ""];
        });
}

/**
 * @param {Tree} tree
 * @param {Box} box
 * @param {Call} top The call that is zoomed to.
 */
function describeBox(tree, { call, crowd }, top) {
    if (crowd) {
        const advice = "Zoom in, or search for one and press Enter.";
        return [
            html("div", {}, `${formatValue(crowd, "count")} frames too narrow to draw`),
            html("p", { class: "faint" }, advice),
        ];
    }
    const rows = [...(tree.isDiff ? diffRows(tree, call) : valueRows(tree, call, top)), ...otherTypeRows(tree, call)];
    const kind = [swatch(colourOf(tree, call)), KIND_NAMES[tree.graph.frames.kind[call.frame]]];
    const origin =
        call.parent && !tree.graph.strings.showsHolders ? [...placesOf(tree, call).map((place) => [place]), kind] : [];
    if (call.folded) origin.push([`and up to ${call.folded} more of libraries and the runtime, folded`]);
    return [
        html("div", { class: "name" }, tree.nameOf(call)),
        ...origin.map((line) => html("p", { class: "faint" }, ...line)),
        html("table", {}, ...rows.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell))))),
    ];
}
