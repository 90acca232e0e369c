/* Numbers as text. A page sums whatever its reader zooms to, so the command cannot format those sums for it. These
 * functions mirror exporter/base/text.c, and tests/browser/numbers.mjs holds them to the command's output. */
/* exported formatBytes, formatSeconds, formatValue, formatChange, formatShare, typeLabel, intervalOf, marginOf, isNoise */

const DEVIATIONS_95 = 1.959964;

/**
 * Like printf, which rounds an exact tie such as 1.25 to the even digit, where toFixed rounds it up.
 * @param {number} number
 * @param {number} decimals
 */
function fixed(number, decimals) {
    const isTie = Math.abs(number * 2 ** (decimals + 1)) % 2 === 1;
    return (isTie ? (2 * Math.round((number * 10 ** decimals) / 2)) / 10 ** decimals : number).toFixed(decimals);
}

/**
 * @param {number} bytes
 * @param {boolean} isFine From 1 GB on, a tenth is too coarse to tell two boxes apart, so this adds a digit.
 */
function formatBytes(bytes, isFine = false) {
    const units = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    let unit = 0;
    for (; Math.abs(bytes) >= 999.95 && unit + 1 < units.length; unit++) bytes /= 1000;
    const digits = isFine && unit >= 3 ? fixed(bytes, 2).replace(/0$/, "") : fixed(bytes, unit ? 1 : 0);
    return `${digits} ${units[unit]}`;
}

/** @param {number} seconds */
function formatSeconds(seconds) {
    const size = Math.abs(seconds);
    if (size >= 2 * 86400) return `${fixed(seconds / 86400, 1)} days`;
    if (size >= 5400) return `${fixed(seconds / 3600, 1)} h`;
    if (size >= 120) return `${fixed(seconds / 60, 1)} min`;
    if (size >= 0.9995) return `${fixed(seconds, 1)} s`;
    const decimals = size > 0 ? Math.min(9, 2 - Math.floor(Math.log10(size / 1e-3))) : 0; // three digits
    return `${Number(fixed(seconds / 1e-3, decimals))} ms`;
}

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/**
 * @param {number} value
 * @param {string} unit As pprof names it.
 */
function formatValue(value, unit) {
    if (unit === "bytes") return formatBytes(value, true);
    if (unit === "nanoseconds") return formatSeconds(value / 1e9);
    return wholeNumbers.format(value) + (["count", "samples", ""].includes(unit) ? "" : ` ${unit}`);
}

/**
 * @param {number} change
 * @param {string} unit
 */
function formatChange(change, unit) {
    return (change > 0 ? "+" : "") + formatValue(change, unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
    const percent = whole ? (100 * part) / whole : 0;
    return percent > 0 && percent < 0.05 ? "under 0.1%" : `${fixed(percent, 1)}%`;
}

const typeLabels = new Map([
    ["inuse_space", "Live bytes"],
    ["inuse_objects", "Live objects"],
    ["retained_space", "Retained bytes"],
    ["retained_objects", "Retained objects"],
    ["alloc_space", "Allocated bytes"],
    ["alloc_objects", "Allocated objects"],
]);

/** @param {string} type */
function typeLabel(type) {
    return typeLabels.get(type) ?? (type || "Value");
}

/**
 * The 95% interval of a sampled total, as exporter/analysis/estimate.c gives it: Jeffreys' interval for as many
 * equal events as have this variance, with Wilson and Hilferty's form of the gamma quantile.
 * @param {number} value
 * @param {number} variance
 * @param {number} sampled The part of the value that has the variance.
 */
function intervalOf(value, variance, sampled) {
    const count = sampled ** 2 / variance;
    const shape = count + 0.5;
    const bound = (/** @type {number} */ deviations) => {
        if (count < 0.5) return value + deviations * Math.sqrt(variance);
        const quantile = shape * Math.max(0, 1 - 1 / (9 * shape) + deviations / (3 * Math.sqrt(shape))) ** 3;
        return value + (variance / sampled) * (quantile - count);
    };
    return { low: bound(-DEVIATIONS_95), high: bound(DEVIATIONS_95) };
}

/** @param {number} variance Of a change. */
function marginOf(variance) {
    return DEVIATIONS_95 * Math.sqrt(variance);
}

/** @param {{before: number, after: number, variance: number}} amounts */
function isNoise({ before, after, variance }) {
    return Math.abs(after - before) < marginOf(variance);
}
