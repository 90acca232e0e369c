/* Reads what payload.c wrote, and sums its rows by stack. */
/* global embedded */
/* exported Graph */

class NumberReader {
    /** @param {string} base64 */
    constructor(base64) {
        this.bytes = atob(base64);
        this.at = 0;
    }

    byte() {
        return this.bytes.charCodeAt(this.at++);
    }

    next() {
        let byte = this.byte();
        let number = byte & 127;
        for (let scale = 128; byte > 127; scale *= 128) {
            byte = this.byte();
            number += (byte & 127) * scale;
        }
        return number;
    }
}

/**
 * @typedef {object} Slice
 * @property {number} before A moment, or -1 unless it is a diff.
 * @property {number} after
 * @property {number} heap -1 for all.
 */

/**
 * One sample type by stack. The variance is that of after - before; `sampled` is the part of `after` that has one.
 * @typedef {Record<"before" | "after" | "variance" | "sampled", Float64Array> & {hasNegative: boolean}} Sums
 */

/**
 * @typedef {object} Strings
 * @property {string[]} types
 * @property {string[]} units
 * @property {boolean[]} accumulates Whether a later moment of that type includes an earlier one, and its variance.
 * @property {number} defaultType
 * @property {boolean} showsHolders Whether a frame holds the next one, rather than calls it.
 * @property {number[]} [wholes] If a filter left rows out: the totals with those, by moment and then by type.
 * @property {string[]} heaps
 * @property {string[]} names
 * @property {string[]} shortNames "" where the name is short already.
 * @property {string[]} files
 */

class Graph {
    /** @param {string} name */
    constructor(name) {
        /** @type {Strings} */
        this.strings = JSON.parse(embedded(`${name}-strings`));
        const reader = new NumberReader(embedded(`${name}-tables`));
        this.frames = Graph.readFrames(reader);
        this.stacks = Graph.readStacks(reader, this.frames.name.length);
        this.rows = Graph.readRows(reader, this.strings.types.length);
        /** @type {string[] | null} */
        this.knownKeys = null;
    }

    /** @param {NumberReader} reader */
    static readFrames(reader) {
        const count = reader.next();
        const [name, file, line, kind, isHosted] = Array.from({ length: 5 }, () => new Int32Array(count));
        for (let i = 0; i < count; i++) {
            name[i] = reader.next();
            file[i] = reader.next();
            line[i] = reader.next();
            const flags = reader.next();
            kind[i] = flags >> 1;
            isHosted[i] = flags & 1;
        }
        return { name, file, line, kind, isHosted };
    }

    /**
     * Stack i is frames[start[i]] up to frames[start[i + 1]], outermost first. The last inside[i] lie within its site.
     * @param {NumberReader} reader
     * @param {number} frameCount
     */
    static readStacks(reader, frameCount) {
        const count = reader.next();
        const frames = new (frameCount <= 0x10000 ? Uint16Array : Int32Array)(reader.next());
        const start = new Int32Array(count + 1);
        const namesake = new Int32Array(count);
        const inside = new Int32Array(count);
        for (let i = 0, at = 0; i < count; start[++i] = at) {
            namesake[i] = i - reader.next();
            inside[i] = reader.next();
            const from = start[i - reader.next()];
            const shared = reader.next();
            frames.copyWithin(at, from, from + shared);
            at += shared;
            for (let fresh = reader.next(); fresh > 0; fresh--) frames[at++] = reader.next();
        }
        return { count, frames, start, namesake, inside };
    }

    /**
     * @param {NumberReader} reader
     * @param {number} typeCount
     */
    static readRows(reader, typeCount) {
        const count = reader.next();
        const [stack, heap, first, last] = Array.from({ length: 4 }, () => new Int32Array(count));
        const values = new Float64Array(count * typeCount);
        const deviations = new Float32Array(count * typeCount);
        for (let i = 0, previous = 0; i < count; i++) {
            stack[i] = previous += reader.next();
            heap[i] = reader.next();
            first[i] = reader.next();
            last[i] = first[i] + reader.next();
            for (let at = i * typeCount; at < (i + 1) * typeCount; at++) {
                const flags = reader.byte();
                const size = ((flags >> 2) & 31) + (flags & 128 ? reader.next() * 32 : 0);
                values[at] = flags & 1 ? -size : size;
                if (flags & 2) deviations[at] = reader.next() / 16;
            }
        }
        return { count, stack, heap, first, last, values, deviations };
    }

    /**
     * @param {Slice} slice
     * @param {number} type
     * @returns {Sums}
     */
    sum(slice, type) {
        const { count, stack, heap, first, last, values, deviations } = this.rows;
        const [before, after, variance, sampled] = Array.from({ length: 4 }, () => new Float64Array(this.stacks.count));
        const typeCount = this.strings.types.length;
        const signBefore = this.strings.accumulates[type] ? -1 : 1;
        let hasNegative = false;
        for (let i = 0; i < count; i++) {
            if (slice.heap >= 0 && heap[i] !== slice.heap) continue;
            const was = first[i] <= slice.before && slice.before <= last[i];
            const is = first[i] <= slice.after && slice.after <= last[i];
            const value = values[i * typeCount + type];
            if (was) before[stack[i]] += value;
            if (is) after[stack[i]] += value;
            if (was !== is) variance[stack[i]] += (was ? signBefore : 1) * deviations[i * typeCount + type] ** 2;
            if (is && deviations[i * typeCount + type] > 0) sampled[stack[i]] += value;
            if (is && value < 0) hasNegative = true;
        }
        return { before, after, variance: variance.map(Math.abs), sampled, hasNegative };
    }

    /**
     * Its place in `stacks.frames`. For an empty stack, that is before its start.
     * @param {number} stack
     */
    siteOf(stack) {
        return this.stacks.start[stack + 1] - 1 - this.stacks.inside[stack];
    }

    /** For each name, a short hash that no other has. It comes from texts, so that an address outlives a new recording. */
    keys() {
        if (this.knownKeys) return this.knownKeys;
        const { names, files } = this.strings;
        const fileOf = new Int32Array(names.length);
        this.frames.name.forEach((name, frame) => (fileOf[name] = this.frames.file[frame]));
        /** @type {Map<number, number>} */
        const uses = new Map();
        return (this.knownKeys = names.map((name, i) => {
            const text = name + files[fileOf[i]];
            let hash = 0;
            for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193) + 1;
            const earlier = uses.get(hash) ?? 0;
            uses.set(hash, earlier + 1);
            return (hash >>> 0).toString(36) + (earlier ? `-${earlier}` : "");
        }));
    }

    /** @param {number} name */
    shortName(name) {
        return this.strings.shortNames[name] || this.strings.names[name];
    }
}
