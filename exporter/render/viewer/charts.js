/* The small charts of one moment: the split of RSS, block sizes and block ages. */
/* global html, swatch, formatBytes, formatSeconds, formatShare, sumOf, siteColour, siteName, describeMoment */
/* exported chartsOf */

const RSS_PARTS = [
    ["user1", "Sampled heaps"],
    ["library2", "Direct mappings"],
    ["site2", "Thread stacks"],
    ["site3", "Files and shared memory"],
    ["others", "The rest, such as free memory that the allocator keeps"],
];

/**
 * @param {string} title
 * @param {string} remark
 * @param {Node[]} content
 */
function card(title, remark, ...content) {
    return html("section", { class: "card" }, html("h2", {}, title), html("p", { class: "faint" }, remark), ...content);
}

/**
 * @param {{colour: string, name: string, bytes: number}[]} parts
 * @param {number} full The bytes of a whole bar.
 */
function stackedBar(parts, full) {
    const pieces = parts
        .filter((part) => part.bytes > 0)
        .map(({ colour, name, bytes }) => {
            const piece = swatch(colour);
            piece.setAttribute("preserveAspectRatio", "none");
            piece.firstElementChild?.removeAttribute("rx");
            return html(
                "span",
                { style: `width: ${(100 * bytes) / full}%`, title: `${name}: ${formatBytes(bytes)}` },
                piece,
            );
        });
    return html("div", { class: "stacked" }, ...pieces);
}

/** @param {Moment} moment */
function rssCard(moment) {
    const { rss } = moment;
    if (!rss) return card("What RSS is made of", "This profile does not say how much was resident.");
    const parts = RSS_PARTS.map(([colour, name], i) => ({ colour, name, bytes: rss.parts[i] }));
    const rows = parts.map(({ colour, name, bytes }) =>
        html(
            "tr",
            {},
            html("td", {}, swatch(colour), name),
            numberCell(formatBytes(bytes)),
            numberCell(formatShare(bytes, rss.total)),
        ),
    );
    const when = ["peak", "final"].includes(moment.reason) ? "when last measured" : `at ${describeMoment(moment)}`;
    const advice = rss.advice.split("`").map((text, i) => (i % 2 ? html("code", {}, text) : text));
    const content = [stackedBar(parts, rss.total), html("table", { class: "residency" }, ...rows)];
    if (sumOf(moment.live) > rss.total)
        content.push(
            html(
                "p",
                { class: "faint" },
                "More is live than resident: pages may be untouched or swapped out, and neither figure is exact.",
            ),
        );
    if (rss.advice) content.push(html("p", { class: "note" }, ...advice));
    return card("What RSS is made of", `${formatBytes(rss.total)} was resident ${when}.`, ...content);
}

/** @param {string} text */
function numberCell(text) {
    return html("td", { class: "number" }, text);
}

/**
 * Empty classes at either end are left out.
 * @param {Recording} recording
 * @param {number[][]} classes
 * @param {(index: number) => string} labelOf
 */
function histogram(recording, classes, labelOf) {
    const totals = classes.map(sumOf);
    const rows = classes.map((parts, i) => {
        const named = parts.map((bytes, part) => ({
            colour: siteColour(recording, part),
            name: siteName(recording, part),
            bytes,
        }));
        const bar = html("td", { class: "meter" }, stackedBar(named, Math.max(...totals)));
        return html("tr", {}, html("th", {}, labelOf(i)), bar, numberCell(totals[i] ? formatBytes(totals[i]) : ""));
    });
    return html(
        "table",
        { class: "histogram" },
        ...rows.slice(totals.findIndex(Boolean), totals.findLastIndex(Boolean) + 1),
    );
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 */
function sizesCard(recording, moment) {
    if (!moment.sizes.some(sumOf))
        return card("Block sizes", `No sampled block was live at ${describeMoment(moment)}.`);
    const limit = (/** @type {number} */ i) => `${4 ** ((i + 2) % 5)} ${["B", "KiB", "MiB"][Math.floor((i + 2) / 5)]}`;
    const labelOf = (/** @type {number} */ i) =>
        i + 1 < moment.sizes.length ? `up to ${limit(i)}` : `over ${limit(i - 1)}`;
    return card(
        "Block sizes",
        `Live bytes at ${describeMoment(moment)}, by the size of their block.`,
        histogram(recording, moment.sizes, labelOf),
    );
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 */
function agesCard(recording, moment) {
    if (!moment.ages.some(sumOf))
        return card("Block ages", `No block of known age was live at ${describeMoment(moment)}.`);
    const count = moment.ages.length - 1;
    const labelOf = (/** @type {number} */ i) =>
        i < count ? `up to ${formatSeconds((moment.seconds * (i + 1)) / count)}` : "from the parent";
    const remark = `Live bytes at ${describeMoment(moment)}, by age. A leak has blocks of every age.`;
    return card("Block ages", remark, histogram(recording, moment.ages, labelOf));
}

/**
 * @param {Recording} recording
 * @param {Moment} moment
 * @param {Moment} ofHeaps The moment whose split of RSS to show; only profiles of the heaps have all its parts.
 */
function chartsOf(recording, moment, ofHeaps) {
    return [rssCard(ofHeaps), sizesCard(recording, moment), agesCard(recording, moment)];
}
