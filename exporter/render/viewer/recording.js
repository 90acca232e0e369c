/* What listing.c and playback.c wrote of a service, and the ways to name and find its moments. */
/* global embedded, formatSeconds */
/* exported readService, VIEW_LABELS, RSS_PARTS, sumOf, bandOf, describeTime, describeMoment, usualMoment, timeKey,
   findMoment */

/**
 * Its lists of bytes have a part for each site, then one for all others; zeros at the end are left out.
 * @typedef {object} Moment
 * @property {number} elapsed Milliseconds since the process began.
 * @property {number} time Milliseconds since the Unix epoch.
 * @property {number} sequence Of its file.
 * @property {string} reason
 * @property {string} [mark] What sets it apart, such as how the process ended.
 * @property {boolean} isUsual Whether the other commands show this one.
 * @property {number[]} live
 * @property {{total: number, elapsed: number, parts: number[], advice?: string} | null} rss
 * @property {{sizes: number[][], ages: number[][], rssPeak: number}} [details] Without them, it cannot be chosen.
 * @property {number} [index] In the graph, if the page had room for that.
 * @property {string} key Names it in the fragment.
 */

/** @typedef {{label: string, name?: string, file?: string, leaks?: boolean, colour?: string}} Band */

/**
 * @typedef {object} Recording
 * @property {Moment[]} moments In order of time.
 * @property {Band[]} sites
 * @property {number} profileCount Before thinning.
 * @property {number} memoryLimit 0 if unknown.
 * @property {Recording} [source] For a recording of RSS, that of the heaps.
 */

/**
 * @typedef {object} Process
 * @property {string} key
 * @property {string} label
 * @property {string} verdict
 * @property {number} began Seconds after the service's origin.
 * @property {boolean} isRunning
 * @property {boolean} endedBadly
 * @property {Record<string, Recording>} recordings By view; it has at least one.
 */

/**
 * @typedef {object} Service
 * @property {Process[]} processes The most telling first.
 * @property {number} origin Seconds since the Unix epoch.
 * @property {string} usualView The one that shows the verdict best.
 */

const VIEW_LABELS = new Map([
    ["heaps", "Heaps"],
    ["mappings", "Direct mappings (mmap)"],
    ["rss", "RSS"],
]);

/** @type {Band[]} */
const RSS_PARTS = [
    "Sampled heaps",
    "Direct mappings",
    "Thread stacks",
    "Files and shared memory",
    "The rest, such as free memory that the allocator keeps",
    "Earlier memory (from before attaching)",
].map((label, i) => ({ label, colour: `part${i}` }));

/** @param {number[]} numbers */
function sumOf(numbers) {
    return numbers.reduce((sum, number) => sum + number, 0);
}

/**
 * @param {Recording} recording
 * @param {number} part
 */
function bandOf(recording, part) {
    const band = recording.sites[part];
    return band ? { colour: `site${part}`, ...band } : { colour: "others", label: "other sites" };
}

/** @param {number} elapsed Milliseconds. */
function describeTime(elapsed) {
    return elapsed >= 1000 && elapsed < 10000 ? `${(elapsed / 1000).toFixed(2)} s` : formatSeconds(elapsed / 1000);
}

/** @param {Moment} moment */
function describeMoment({ elapsed, time, mark }) {
    const date = new Date(time).toJSON()?.slice(0, 16).replace("T", " ");
    return describeTime(elapsed) + (time > 0 && elapsed >= 600000 ? `, ${date} UTC` : "") + (mark ? ` (${mark})` : "");
}

/**
 * It means the same in every view, and after the history has been thinned.
 * @param {Moment} moment
 */
function timeKey(moment) {
    return `${moment.elapsed / 1000}s`;
}

/** @param {Recording} recording */
function usualMoment({ moments }) {
    return moments.find((moment) => moment.isUsual) ?? moments[moments.length - 1];
}

/**
 * A time gives the nearest moment, and `miss` is then how far that is, in milliseconds. A plain number is a file's.
 * @param {Recording} recording
 * @param {string} key
 */
function findMoment(recording, key) {
    const moments = recording.moments.filter((moment) => moment.details);
    const named = moments.find((moment) => moment.key === key || String(moment.sequence) === key);
    const wanted = key.endsWith("s") ? 1000 * parseFloat(key) : NaN;
    if (named || !moments.length || !Number.isFinite(wanted)) return { moment: named, wanted, miss: 0 };
    const distance = (/** @type {Moment} */ moment) => Math.abs(moment.elapsed - wanted);
    const moment = moments.reduce((best, next) => (distance(next) < distance(best) ? next : best));
    return { moment, wanted, miss: distance(moment) };
}

/**
 * The parts of RSS in place of sites.
 * @param {Recording} heaps
 */
function recordingOfRss(heaps) {
    const moments = heaps.moments.flatMap((moment) => (moment.rss ? [{ ...moment, live: moment.rss.parts }] : []));
    return { ...heaps, moments, sites: RSS_PARTS, source: heaps };
}

/** @returns {Service} */
function readService() {
    /** @type {Service} */
    const service = JSON.parse(embedded("service") || '{"processes": []}');
    for (const { recordings } of service.processes) {
        if (recordings.heaps && !recordings.mappings?.moments.some((moment) => sumOf(moment.live) > 0))
            delete recordings.mappings;
        for (const moment of Object.values(recordings).flatMap((recording) => recording.moments))
            moment.key = ["peak", "final"].includes(moment.reason) ? moment.reason : timeKey(moment);
        if (recordings.heaps?.moments.some((moment) => moment.rss)) recordings.rss = recordingOfRss(recordings.heaps);
    }
    return service;
}
