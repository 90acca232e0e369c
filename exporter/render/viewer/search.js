/* Finds functions by name, sums the stacks that have one, and leads from match to match. */
/* global view, Tree */
/* exported Search, selectSite */

/**
 * @typedef {object} Query
 * @property {string} text
 * @property {string} file Tells namesakes apart; "" for any.
 * @property {boolean} isSite Whether a stack counts only if the match is its site.
 */

/**
 * The changes to `view` that find one site, and no other function.
 * @param {string} name As hs_code_title gives it.
 * @param {string} file
 */
function selectSite(name, file) {
    return { search: name, file, site: "1", zoom: "", of: "" };
}

/**
 * The ways to read a text, the strictest first: as a whole name, as a part of one, and as a regular expression.
 * @param {string} text
 * @returns {((name: string) => boolean)[]}
 */
function testsOf(text) {
    const trimmed = text.trim();
    const part = trimmed.toLowerCase();
    /** @type {((name: string) => boolean)[]} */
    const tests = [(name) => name === text, (name) => name === trimmed, (name) => name.toLowerCase().includes(part)];
    try {
        const pattern = new RegExp(trimmed, "i");
        return [...tests, (name) => pattern.test(name)];
    } catch {
        return tests;
    }
}

/**
 * By name. The first test that any name passes decides.
 * @param {Graph} graph
 * @param {Query} query
 */
function matchNames(graph, { text, file, isSite }) {
    const { names, shortNames, files } = graph.strings;
    const matches = new Uint8Array(names.length);
    // A site that this graph lacks must not find another function in its place.
    for (const test of testsOf(text).slice(0, isSite ? 1 : undefined)) {
        names.forEach((name, i) => (matches[i] = Number(test(name) || (shortNames[i] !== "" && test(shortNames[i])))));
        if (matches.includes(1)) break;
    }
    if (!file && !isSite) return matches;
    const inFile = new Uint8Array(names.length);
    graph.frames.name.forEach((name, frame) => {
        if (files[graph.frames.file[frame]] === file) inFile[name] = matches[name];
    });
    return file || inFile.includes(1) ? inFile : matches;
}

class Search {
    /**
     * @param {Tree} tree
     * @param {Query} query
     */
    constructor(tree, query) {
        const { graph } = tree;
        const { count, frames, start } = graph.stacks;
        this.tree = tree;
        this.query = query;
        this.names = matchNames(graph, query);
        /** By stack. These are whole, so the sum is the same however the tree reads them. */
        this.stacks = new Uint8Array(count);
        this.found = Tree.newCall(-1, -1, null);
        const frameMatches = graph.frames.name.map((name) => this.names[name]);
        for (let stack = 0; stack < count; stack++) {
            const end = query.isSite ? graph.siteOf(stack) + 1 : start[stack + 1];
            let at = query.isSite ? Math.max(start[stack], end - 1) : start[stack];
            while (at < end && !frameMatches[frames[at]]) at++;
            if (at === end) continue;
            tree.join(this.found, stack);
            this.stacks[stack] = Number(tree.widths[stack] > 0);
        }
        this.unvisited = this.stacks.slice();
    }

    /**
     * What `view` asks for, which may be `last` still.
     * @param {Tree} tree
     * @param {Search | null} last
     */
    static ofView(tree, last) {
        const query = { text: view.get("search"), file: view.get("file"), isSite: view.isOn("site") };
        if (!query.text.trim()) return null;
        const isSame = last?.tree === tree && JSON.stringify(last.query) === JSON.stringify(query);
        return isSame ? last : new Search(tree, query);
    }

    /** Whether a name that is just the text has kept longer ones from matching. */
    hidesLongerNames() {
        const part = this.query.text.trim().toLowerCase();
        return this.tree.graph.strings.names.some((name, i) => !this.names[i] && name.toLowerCase().includes(part));
    }

    /** The name, if just one matches, or -1. */
    onlyName() {
        const first = this.names.indexOf(1);
        return first === this.names.lastIndexOf(1) ? first : -1;
    }

    /**
     * The part of the matched width that lies in a call.
     * @param {Call} call
     */
    widthIn(call) {
        return this.tree.stacksOf(call).reduce((sum, stack) => sum + this.stacks[stack] * this.tree.widths[stack], 0);
    }

    /**
     * Gives each box its state. A match that is not drawn, being too narrow or folded away, shows in the last box that
     * is drawn of its stack.
     * @param {Box[][]} rows
     */
    light(rows) {
        const unseen = this.stacks.slice();
        const boxes = rows.flat().filter((box) => !box.crowd);
        const see = (/** @type {Box} */ box, /** @type {Uint8Array} */ wanted) => {
            const stacks = this.tree.stacksOf(box.call);
            let isWanted = false;
            for (let i = 0; i < stacks.length; i++) {
                isWanted ||= wanted[stacks[i]] > 0;
                unseen[stacks[i]] = 0;
            }
            return isWanted;
        };
        for (const box of boxes) box.state = this.names[box.call.name] && see(box, this.stacks) ? "match" : "dimmed";
        const above = rows[0] ? Tree.pathOf(rows[0][0].call) : [];
        if (!unseen.includes(1) || above.some((call) => this.names[call.name])) return;
        for (const box of boxes.reverse()) if (see(box, unseen)) box.state = "holds";
    }

    /** The widest stack that `visit` has not led to, or -1 if none matches. After the last comes the first. */
    nextStack() {
        if (!this.unvisited.includes(1)) this.unvisited.set(this.stacks);
        const { widths } = this.tree;
        let widest = -1;
        for (let stack = 0; stack < widths.length; stack++)
            if (this.unvisited[stack] && (widest < 0 || widths[stack] > widths[widest])) widest = stack;
        return widest;
    }

    /**
     * The first call along a stack whose name matches, unless the tree leaves that out.
     * @param {number} stack
     */
    visit(stack) {
        const { tree } = this;
        /** @type {Call | undefined} */
        let call = tree.root;
        while (call && !this.names[call.name]) {
            /** @type {number} */
            const name = tree.graph.frames.name[tree.frameAt(stack, call.depth + 1)];
            call = tree.childrenOf(call).find((child) => child.name === name);
        }
        if (call) for (const visited of tree.stacksOf(call)) this.unvisited[visited] = 0;
        return call;
    }
}
