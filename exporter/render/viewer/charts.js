/* The small charts of one moment: the split of RSS, block sizes and block ages. */
/* global html, swatch, formatBytes, formatSeconds, formatShare, RSS_PARTS, sumOf, bandOf, describeMoment, keyOfBand */
/* exported chartsOf */

/** RSS that was read further than this from a moment, in milliseconds, is said to be from another time. */
const SAME_TIME = 100;

/**
 * @param {string} title
 * @param {string} remark
 * @param {Node[]} content
 */
function card(title, remark, ...content) {
    return html("section", { class: "card" }, html("h2", {}, title), html("p", { class: "faint" }, remark), ...content);
}

/**
 * @param {(Band & {bytes: number})[]} parts
 * @param {number} full The bytes of a whole bar.
 */
function stackedBar(parts, full) {
    const pieces = parts
        .filter((part) => part.bytes > 0)
        .map(({ colour = "", label, bytes }) => {
            const piece = swatch(colour);
            piece.setAttribute("preserveAspectRatio", "none");
            piece.firstElementChild?.removeAttribute("rx");
            return html(
                "span",
                { style: `width: ${(100 * bytes) / full}%`, title: `${label}: ${formatBytes(bytes)}` },
                piece,
            );
        });
    return html("div", { class: "stacked" }, ...pieces);
}

/** @param {string} text */
function numberCell(text) {
    return html("td", { class: "number" }, text);
}

/** @param {Moment} moment */
function rssCard(moment) {
    const { rss, details } = moment;
    const title = "What RSS is made of";
    const isOfPeak = details?.rssPeak && (!rss || moment.reason === "peak");
    const peak = isOfPeak ? ` The kernel's high-water mark is ${formatBytes(details.rssPeak)}.` : "";
    if (!rss) return card(title, `RSS was not measured then, at ${describeMoment(moment)}.${peak}`);
    const parts = rss.parts.map((bytes, i) => ({ ...RSS_PARTS[i], bytes }));
    const rows = parts.map(({ colour = "", label, bytes }) =>
        html(
            "tr",
            {},
            html("td", {}, swatch(colour), label),
            numberCell(formatBytes(bytes)),
            numberCell(formatShare(bytes, rss.total)),
        ),
    );
    const content = [stackedBar(parts, rss.total), html("table", { class: "residency" }, ...rows)];
    const lag = moment.elapsed - rss.elapsed;
    if (sumOf(moment.live) > rss.total) {
        const causes = `${lag > SAME_TIME ? "it may have grown since, " : ""}pages may be untouched or swapped out`;
        content.push(
            html("p", { class: "faint" }, `More is live than resident: ${causes}, and neither figure is exact.`),
        );
    }
    if (rss.advice) {
        const advice = rss.advice.split("`").map((text, i) => (i % 2 ? html("code", {}, text) : text));
        content.push(html("p", { class: "note" }, ...advice));
    }
    const offset = `${formatSeconds(Math.abs(lag) / 1000)} ${lag > 0 ? "before" : "after"}`;
    const when = `${Math.abs(lag) > SAME_TIME ? `when it was measured, ${offset}` : "at"} ${describeMoment(moment)}`;
    return card(title, `${formatBytes(rss.total)} was resident ${when}.${peak}`, ...content);
}

/**
 * A table and its legend. Empty classes at either end are left out.
 * @param {Recording} recording
 * @param {number[][]} classes
 * @param {(index: number) => string} labelOf
 */
function histogram(recording, classes, labelOf) {
    const totals = classes.map(sumOf);
    const rows = classes.map((parts, i) => {
        const named = parts.map((bytes, part) => ({ ...bandOf(recording, part), bytes }));
        const bar = html("td", { class: "meter" }, stackedBar(named, Math.max(...totals)));
        return html("tr", {}, html("th", {}, labelOf(i)), bar, numberCell(totals[i] ? formatBytes(totals[i]) : ""));
    });
    const shown = rows.slice(totals.findIndex(Boolean), totals.findLastIndex(Boolean) + 1);
    const keys = [...Array(recording.sites.length + 1).keys()]
        .filter((part) => classes.some((parts) => parts[part] > 0))
        .map((part) => keyOfBand(bandOf(recording, part)));
    return [html("table", { class: "histogram" }, ...shown), html("div", { class: "legend" }, ...keys)];
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 */
function sizesCard(recording, moment) {
    const sizes = moment.details?.sizes ?? [];
    if (!sizes.some(sumOf)) return card("Block sizes", `No sampled block was live at ${describeMoment(moment)}.`);
    const limit = (/** @type {number} */ i) => `${4 ** ((i + 2) % 5)} ${["B", "KiB", "MiB"][Math.floor((i + 2) / 5)]}`;
    const labelOf = (/** @type {number} */ i) =>
        i + 1 < sizes.length ? `${i ? limit(i - 1) : "0"} to ${limit(i)}` : `over ${limit(i - 1)}`;
    const remark = `Live bytes at ${describeMoment(moment)}, by the size of their block. A row includes its upper end.`;
    return card("Block sizes", remark, ...histogram(recording, sizes, labelOf));
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 */
function agesCard(recording, moment) {
    const ages = moment.details?.ages ?? [];
    if (!ages.some(sumOf)) return card("Block ages", `No block of known age was live at ${describeMoment(moment)}.`);
    const count = ages.length - 1;
    const limit = (/** @type {number} */ i) => (i ? formatSeconds((moment.elapsed * i) / count / 1000) : "0");
    const labelOf = (/** @type {number} */ i) => (i < count ? `${limit(i)} to ${limit(i + 1)}` : "from the parent");
    const remark = `Live bytes at ${describeMoment(moment)}, by how long ago they were allocated.`;
    return card("Block ages", remark, ...histogram(recording, ages, labelOf));
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 * @param {Moment} ofHeaps The moment whose split of RSS to show; only profiles of the heaps have all its parts.
 */
function chartsOf(recording, moment, ofHeaps) {
    return [rssCard(ofHeaps), sizesCard(recording, moment), agesCard(recording, moment)];
}
