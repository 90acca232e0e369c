/* The order in which a tree reads the frames of each stack, and which of them it leaves out. */
/* exported readStacks */

const USER_KIND = 0;

/**
 * @typedef {object} Reading
 * @property {boolean} callers Whether to read outwards, from the site.
 * @property {number} of With `callers`, the name to start from in place of the site, or -1.
 * @property {boolean} fold Whether the first frame of a run that is not the user's stands for the whole run.
 */

/**
 * Stack i is frames[start[i]] up to frames[start[i + 1]]. `folded` has the number of frames that each one hides.
 * @typedef {{frames: Uint16Array | Int32Array, start: Int32Array, folded: Int32Array | null}} ReadStacks
 */

/**
 * Where in `graph.stacks.frames` a stack has its site, or the innermost call of a name. Before its start, if nowhere.
 * @param {Graph} graph
 * @param {number} stack
 * @param {number} name
 */
function anchorOf(graph, stack, name) {
    if (name < 0) return graph.siteOf(stack);
    const { frames, start } = graph.stacks;
    let at = start[stack + 1] - 1;
    while (at >= start[stack] && graph.frames.name[frames[at]] !== name) at--;
    return at;
}

/**
 * The site is never folded away, so a stack without the user's code still tells who allocated. Where the site
 * is in an installed package that seems to be the application, such packages count as the user's.
 * @param {Graph} graph
 * @param {Reading} reading
 * @returns {ReadStacks}
 */
function readStacks(graph, { callers, of, fold }) {
    const { count, frames, start } = graph.stacks;
    if (!callers && !fold) return { frames, start, folded: null };
    const { kind, isHosted } = graph.frames;
    const read = { frames: frames.slice(), start: start.slice(), folded: fold ? new Int32Array(frames.length) : null };
    const step = callers ? -1 : 1;
    for (let stack = 0, next = 0; stack < count; read.start[++stack] = next) {
        const anchor = anchorOf(graph, stack, of);
        const keepsHosted = fold && isHosted[frames[graph.siteOf(stack)]];
        let isInRun = false;
        for (let at = callers ? anchor : start[stack]; start[stack] <= at && at < start[stack + 1]; at += step) {
            const isForeign = at !== anchor && kind[frames[at]] !== USER_KIND && !(keepsHosted && isHosted[frames[at]]);
            if (read.folded && isForeign && isInRun) read.folded[next - 1]++;
            else read.frames[next++] = frames[at];
            isInRun = isForeign;
        }
    }
    return read;
}
