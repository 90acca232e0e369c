/* The call tree. A node owns a slice of one list of stacks, and sorts that by the next name only when its children are
 * asked for. So no time goes to what is too narrow to see. tree.c follows the same rules. */
/* global readStacks, formatValue, formatChange, formatShare */
/* exported Tree */

/**
 * @typedef {object} Call
 * @property {number} name -1 for the root.
 * @property {number} frame One of its frames, for the colour.
 * @property {Call | null} parent
 * @property {number} depth
 * @property {number} from Its stacks are order[from] up to order[to].
 * @property {number} to
 * @property {number} width
 * @property {number} before
 * @property {number} after
 * @property {number} variance
 * @property {number} folded The most frames that it hides in any of its stacks.
 * @property {Call[] | null} children
 */

/** @typedef {Slice & Reading & {type: number, changesOnly: boolean}} TreeSettings */

class Tree {
    /**
     * @param {Graph} graph
     * @param {TreeSettings} settings
     */
    constructor(graph, settings) {
        this.graph = graph;
        this.settings = settings;
        this.unit = graph.strings.units[settings.type];
        /** @type {Sums[]} */
        this.sumsByType = [];
        this.sums = this.sumsOf(settings.type);
        this.isDiff = settings.before >= 0;
        this.isSigned = this.isDiff || this.sums.hasNegative;
        this.wholeName = graph.strings.wholes ? "the selection" : "all";
        this.stacks = readStacks(graph, settings);
        this.widths = this.measure();
        this.order = new Int32Array(this.widths.length).map((_, stack) => stack);
        this.spare = new Int32Array(this.order.length);
        this.groupOfStack = new Int32Array(this.order.length);
        this.groupOfName = new Int32Array(graph.strings.names.length).fill(-1);
        this.root = Tree.newCall(-1, -1, null);
        for (let stack = 0; stack < this.order.length; stack++) this.join(this.root, stack);
    }

    /** @param {number} type */
    sumsOf(type) {
        return (this.sumsByType[type] ??= this.graph.sum(this.settings, type));
    }

    /** In a diff, stacks that differ in lines alone are one, and the first of them gets their width. */
    measure() {
        const { count, namesake } = this.graph.stacks;
        if (!this.isDiff) return this.sums.after.map(Math.abs);
        const before = new Float64Array(count);
        const after = new Float64Array(count);
        for (let stack = 0; stack < count; stack++) {
            before[namesake[stack]] += this.sums.before[stack];
            after[namesake[stack]] += this.sums.after[stack];
        }
        if (this.settings.changesOnly) return after.map((value, stack) => Math.abs(value - before[stack]));
        return after.map((value, stack) => Math.max(Math.abs(value), Math.abs(before[stack])));
    }

    /**
     * @param {number} name
     * @param {number} frame
     * @param {Call | null} parent
     * @returns {Call}
     */
    static newCall(name, frame, parent) {
        const depth = parent ? parent.depth + 1 : 0;
        return {
            name,
            frame,
            parent,
            depth,
            from: 0,
            to: 0,
            width: 0,
            before: 0,
            after: 0,
            variance: 0,
            folded: 0,
            children: null,
        };
    }

    /**
     * @param {Call} call
     * @param {number} stack
     */
    join(call, stack) {
        call.to++;
        call.width += this.widths[stack];
        call.before += this.sums.before[stack];
        call.after += this.sums.after[stack];
        call.variance += this.sums.variance[stack];
    }

    /**
     * The frame that a stack has at a depth of this tree, from 1 on, or -1.
     * @param {number} stack
     * @param {number} depth
     */
    frameAt(stack, depth) {
        const { frames, start } = this.stacks;
        return depth > start[stack + 1] - start[stack] ? -1 : frames[start[stack] + depth - 1];
    }

    /**
     * The widest comes first.
     * @param {Call} call
     */
    childrenOf(call) {
        if (call.children) return call.children;
        const groups = this.group(call);
        if (groups.length > 2 || groups[0].to > 0) this.partition(call, groups);
        else if (groups[1]) Object.assign(groups[1], { from: call.from, to: call.to });
        const { names } = this.graph.strings;
        call.children = groups.filter((child) => child.name >= 0 && child.width > 0);
        return call.children.sort((a, b) => b.width - a.width || (names[a.name] < names[b.name] ? -1 : 1));
    }

    /**
     * Group 0 has the stacks that end here. For now, each group's `to` is its number of stacks.
     * @param {Call} call
     */
    group(call) {
        const { order, groupOfName, groupOfStack } = this;
        const { start, folded } = this.stacks;
        const nameOfFrame = this.graph.frames.name;
        const groups = [Tree.newCall(-1, -1, call)];
        for (let i = call.from; i < call.to; i++) {
            const frame = this.frameAt(order[i], call.depth + 1);
            let group = frame < 0 ? 0 : groupOfName[nameOfFrame[frame]];
            if (group < 0) {
                group = groupOfName[nameOfFrame[frame]] = groups.length;
                groups.push(Tree.newCall(nameOfFrame[frame], frame, call));
            }
            groupOfStack[i] = group;
            this.join(groups[group], order[i]);
            if (folded && group && this.widths[order[i]] > 0)
                groups[group].folded = Math.max(groups[group].folded, folded[start[order[i]] + call.depth]);
        }
        for (let i = 1; i < groups.length; i++) groupOfName[groups[i].name] = -1;
        return groups;
    }

    /**
     * @param {Call} call
     * @param {Call[]} groups
     */
    partition(call, groups) {
        const { order, spare, groupOfStack } = this;
        let next = call.from;
        for (const group of groups) {
            group.from = next;
            next += group.to;
            group.to = group.from;
        }
        for (let i = call.from; i < call.to; i++) spare[groups[groupOfStack[i]].to++] = order[i];
        for (let i = call.from; i < call.to; i++) order[i] = spare[i];
    }

    /** @param {Call} call */
    stacksOf(call) {
        return this.order.subarray(call.from, call.to);
    }

    /** @param {Call} call */
    nameOf(call) {
        return call.parent ? this.graph.strings.names[call.name] : this.wholeName;
    }

    /** @param {Call} call */
    shortNameOf(call) {
        return call.parent ? this.graph.shortName(call.name) : this.wholeName;
    }

    /** @param {Call} call */
    amountOf(call) {
        return (this.isSigned ? formatChange : formatValue)(call.after - call.before, this.unit);
    }

    /** @param {Call} call */
    rangeOf(call) {
        return `${formatValue(call.before, this.unit)} → ${formatValue(call.after, this.unit)}`;
    }

    /**
     * Where values have signs, their sum is no whole to take a share of.
     * @param {Call} call
     */
    shareOf(call) {
        return `${formatShare(call.width, this.root.width)} of ${this.isSigned ? "the width" : this.wholeName}`;
    }

    /**
     * From the root down to the call.
     * @param {Call} call
     */
    static pathOf(call) {
        const path = [call];
        for (let above = call.parent; above; above = above.parent) path.push(above);
        return path.reverse();
    }

    /** @param {Call} call */
    addressOf(call) {
        const below = Tree.pathOf(call).slice(1);
        return below.map((step) => this.graph.keys()[step.name]).join(".");
    }

    /**
     * Goes as far along the address as this tree does. The callers of one function start at that function.
     * @param {string} address
     */
    find(address) {
        let call = this.root;
        for (const key of address ? address.split(".") : []) {
            const child = this.childrenOf(call).find((candidate) => this.graph.keys()[candidate.name] === key);
            if (!child) break;
            call = child;
        }
        const { of } = this.settings;
        if (call.parent || of < 0) return call;
        return this.childrenOf(call)[0] ?? Tree.newCall(of, -1, call);
    }
}
