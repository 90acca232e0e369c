/* Live bytes by site over time, beside RSS. A click picks a moment, and a drag picks two. */
/* global html, svg, swatch, placeNear, formatBytes, formatSeconds */
/* exported Timeline, FEWEST_FOR_AREAS, sumOf, siteColour, siteName, describeMoment */

/**
 * Its lists of bytes have a part for each site, then one for all others; zeros at the end are left out.
 * @typedef {object} Moment
 * @property {number} index In the graph.
 * @property {string} key
 * @property {string} reason
 * @property {boolean} isUsual Whether the other commands show this one.
 * @property {number} seconds Since the process began.
 * @property {number} time Milliseconds since the Unix epoch.
 * @property {number[]} live
 * @property {number[][]} sizes
 * @property {number[][]} ages
 * @property {{total: number, parts: number[], advice: string} | null} rss
 */

/**
 * @typedef {object} Recording
 * @property {Moment[]} moments In order of time.
 * @property {{name: string, shortName: string, leaks: boolean}[]} sites
 * @property {number} profileCount Before thinning.
 * @property {number} memoryLimit 0 if unknown.
 */

const CHART = { height: 270, left: 64, right: 16, top: 26, bottom: 26 };
const FEWEST_FOR_AREAS = 4; // between fewer moments, a line would only be a guess
const MARKS = new Map([
    ["peak", "peak"],
    ["final", "process ended"],
    ["alloc-failed", "allocation failed"],
]);
const TIME_STEPS = [
    0.001,
    0.01,
    0.05,
    0.1,
    0.2,
    0.5,
    1,
    2,
    5,
    10,
    30,
    60,
    120,
    300,
    600,
    1800,
    3600,
    7200,
    21600,
    43200,
    86400,
    2 * 86400,
    7 * 86400,
    30 * 86400,
    365 * 86400,
];

/** @param {number[]} numbers */
function sumOf(numbers) {
    return numbers.reduce((sum, number) => sum + number, 0);
}

/**
 * @param {Recording} recording
 * @param {number} part
 */
function siteColour(recording, part) {
    return part < recording.sites.length ? `site${part}` : "others";
}

/**
 * @param {Recording} recording
 * @param {number} part
 */
function siteName(recording, part) {
    return recording.sites[part]?.shortName ?? "other sites";
}

/** @param {Moment} moment */
function describeMoment({ seconds, time, reason }) {
    const date =
        time > 0 && seconds >= 600 ? `, ${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC` : "";
    const elapsed = seconds >= 1 && seconds < 10 ? `${seconds.toFixed(2)} s` : formatSeconds(seconds);
    return `${elapsed}${date}${MARKS.has(reason) ? ` (${MARKS.get(reason)})` : ""}`;
}

/** @param {number} range */
function roundStep(range) {
    const power = 10 ** Math.floor(Math.log10(range / 5));
    return power * ([1, 2, 5].find((factor) => range / (factor * power) <= 5) ?? 10);
}

class Timeline {
    /** @param {(after: Moment, before: Moment | undefined) => void} pick */
    constructor(pick) {
        this.chart = svg("svg", {
            class: "timeline",
            height: CHART.height,
            role: "img",
            "aria-label": "Live bytes over time",
        });
        this.chosen = svg("g", { class: "chosen" });
        this.pointer = svg("g", { class: "pointer" });
        this.legend = html("div", { class: "legend" });
        this.tooltip = html("div", { class: "tooltip", hidden: "" });
        this.element = html("div", {}, this.chart, this.legend, this.tooltip);
        /** @type {Recording} */
        this.recording = { moments: [], sites: [], profileCount: 0, memoryLimit: 0 };
        this.width = 0;
        this.highest = 1;
        /** @type {Moment | undefined} */
        this.dragStart = undefined;
        this.listen(pick);
    }

    /** @param {(after: Moment, before: Moment | undefined) => void} pick */
    listen(pick) {
        this.chart.addEventListener("pointerdown", (event) => {
            if (event.button !== 0) return;
            this.dragStart = this.momentAt(event);
            this.chart.setPointerCapture(event.pointerId);
        });
        this.chart.addEventListener("pointermove", (event) => this.hover(event));
        this.chart.addEventListener("pointerup", (event) => {
            if (!this.dragStart) return;
            const [before, after] = [this.dragStart, this.momentAt(event)].sort((a, b) => this.x(a) - this.x(b));
            this.dragStart = undefined;
            pick(after, before === after ? undefined : before);
        });
        this.chart.addEventListener("pointerleave", () => {
            this.dragStart = undefined;
            this.tooltip.hidden = true;
            this.pointer.replaceChildren();
        });
    }

    hasColumns() {
        return this.recording.moments.length < FEWEST_FOR_AREAS;
    }

    duration() {
        return this.recording.moments[this.recording.moments.length - 1].seconds || 1;
    }

    /** @param {number} share Of the time axis. */
    across(share) {
        return CHART.left + share * (this.width - CHART.left - CHART.right);
    }

    /** @param {Moment} moment */
    x(moment) {
        const { moments } = this.recording;
        return this.across(
            this.hasColumns() ? (moments.indexOf(moment) + 0.5) / moments.length : moment.seconds / this.duration(),
        );
    }

    /** @param {number} bytes */
    y(bytes) {
        return CHART.top + (1 - bytes / this.highest) * (CHART.height - CHART.top - CHART.bottom);
    }

    /** @param {PointerEvent} event */
    momentAt(event) {
        const x = event.clientX - this.chart.getBoundingClientRect().left;
        return this.recording.moments.reduce((best, next) =>
            Math.abs(this.x(next) - x) <= Math.abs(this.x(best) - x) ? next : best,
        );
    }

    /**
     * @param {Recording} recording
     * @param {Moment} after
     * @param {Moment | undefined} before
     */
    show(recording, after, before) {
        const width = this.element.clientWidth;
        if (recording !== this.recording || width !== this.width) {
            this.recording = recording;
            this.width = width;
            this.draw();
        }
        this.chosen.replaceChildren(this.band(before ?? after, after));
    }

    draw() {
        const { moments, sites, memoryLimit } = this.recording;
        const largest = Math.max(
            1000,
            ...moments.map((moment) => Math.max(sumOf(moment.live), moment.rss?.total ?? 0)),
        );
        const limit = memoryLimit <= 2 * largest ? memoryLimit : 0;
        this.highest = 1.04 * Math.max(largest, limit);
        const parts = [...Array(sites.length + 1).keys()].filter((part) =>
            moments.some((moment) => moment.live[part] > 0),
        );
        const layers = parts.map((part) =>
            svg("path", { class: siteColour(this.recording, part), d: this.layer(part) }),
        );
        this.chart.replaceChildren(
            ...this.sizeAxis(),
            ...this.timeAxis(),
            ...layers,
            ...this.rssLine(),
            ...this.marks(),
        );
        if (limit) {
            this.chart.append(svg("path", { class: "mark", d: `M${CHART.left} ${this.y(limit)}H${this.across(1)}` }));
            this.chart.append(
                svg("text", { x: CHART.left + 6, y: this.y(limit) + 14 }, `memory limit, ${formatBytes(limit)}`),
            );
        }
        this.chart.append(this.chosen, this.pointer);
        this.legend.replaceChildren(...parts.map((part) => this.keyOf(part)));
        if (moments.some((moment) => moment.rss))
            this.legend.append(html("span", {}, html("i", { class: "rss-key" }), "RSS"));
    }

    /** @param {number} part */
    keyOf(part) {
        const site = this.recording.sites[part];
        const key = html(
            "span",
            { title: site?.name ?? "" },
            swatch(siteColour(this.recording, part)),
            siteName(this.recording, part),
        );
        if (site?.leaks) key.append(" ", html("span", { class: "tag leak" }, "leak"));
        return key;
    }

    halfColumn() {
        return this.hasColumns() ? Math.min(70, this.width / 10) : 0;
    }

    /** @param {number} part */
    layer(part) {
        const { moments } = this.recording;
        const level = (/** @type {Moment} */ moment, /** @type {number} */ count) =>
            this.y(sumOf(moment.live.slice(0, count)));
        if (this.hasColumns()) {
            const half = this.halfColumn();
            return moments
                .map(
                    (at) => `M${this.x(at) - half} ${level(at, part)}h${2 * half}V${level(at, part + 1)}h${-2 * half}z`,
                )
                .join("");
        }
        const edge = (/** @type {number} */ count) =>
            moments.map((moment) => `${this.x(moment)} ${level(moment, count)}`);
        return `M${[...edge(part + 1), ...edge(part).reverse()].join("L")}z`;
    }

    /** A peak is known only afterwards, so the RSS in its profile is from another time. */
    rssLine() {
        const half = this.halfColumn() + 8;
        const steps = this.recording.moments.flatMap((moment) => {
            if (!moment.rss) return [];
            if (this.hasColumns()) return [`M${this.x(moment) - half} ${this.y(moment.rss.total)}h${2 * half}`];
            return moment.reason === "peak" ? [] : [`L${this.x(moment)} ${this.y(moment.rss.total)}`];
        });
        return steps.length ? [svg("path", { class: "rss", d: `M${steps.join("").slice(1)}` })] : [];
    }

    sizeAxis() {
        const step = roundStep(this.highest);
        return Array.from({ length: Math.floor(this.highest / step) + 1 }, (_, i) => [
            svg("path", { class: "grid", d: `M${CHART.left} ${this.y(i * step)}H${this.across(1)}` }),
            svg(
                "text",
                { x: CHART.left - 8, y: this.y(i * step) + 4, "text-anchor": "end" },
                formatBytes(i * step).replace(".0", ""),
            ),
        ]).flat();
    }

    timeAxis() {
        const label = (/** @type {number} */ x, /** @type {string} */ text) =>
            svg("text", { x, y: CHART.height - 8, "text-anchor": x > this.width - 30 ? "end" : "middle" }, text);
        if (this.hasColumns())
            return this.recording.moments.map((moment) => label(this.x(moment), describeMoment(moment)));
        const duration = this.duration();
        const step = TIME_STEPS.find((candidate) => duration / candidate <= this.width / 110) ?? duration;
        const [unit, name] =
            step >= 86400 ? [86400, "d"] : step >= 3600 ? [3600, "h"] : step >= 60 ? [60, "min"] : [1, "s"];
        return Array.from({ length: Math.floor(duration / step) + 1 }, (_, i) =>
            label(this.across((i * step) / duration), `${Number(((i * step) / unit).toFixed(3))} ${name}`),
        );
    }

    /** Each label ends at its line, or where the next label leaves it room. */
    marks() {
        const { moments } = this.recording;
        if (this.hasColumns()) return [];
        const highest = moments.reduce((best, moment) => (sumOf(moment.live) > sumOf(best.live) ? moment : best));
        const peak = moments.find((moment) => moment.reason === "peak") ?? highest;
        const marks = [...MARKS].flatMap(([reason, label]) => {
            const moment = reason === "peak" ? peak : moments.findLast((candidate) => candidate.reason === reason);
            return moment && (reason !== "peak" || sumOf(peak.live) > 0)
                ? [{ x: this.x(moment), text: reason === "peak" ? `peak, ${formatBytes(sumOf(peak.live))}` : label }]
                : [];
        });
        let room = this.width;
        return marks
            .reverse()
            .sort((a, b) => b.x - a.x)
            .flatMap(({ x, text }) => {
                const length = 7 * text.length;
                const end = Math.min(Math.max(x + 4, length), room);
                room = end - length - 8;
                return [
                    svg("path", { class: "mark", d: `M${x} ${CHART.top - 8}V${this.y(0)}` }),
                    svg("text", { class: "event", x: end, y: 12, "text-anchor": "end" }, text),
                ];
            });
    }

    /**
     * @param {Moment} first
     * @param {Moment} second
     */
    band(first, second) {
        const spread = this.hasColumns() ? this.halfColumn() + 16 : 0.5;
        const x = Math.min(this.x(first), this.x(second)) - spread;
        const width = Math.abs(this.x(first) - this.x(second)) + 2 * spread;
        return svg("rect", { x, width, y: CHART.top - 4, height: this.y(0) - CHART.top + 4 });
    }

    /** @param {PointerEvent} event */
    hover(event) {
        const moment = this.momentAt(event);
        const row = (/** @type {(Node | string)[]} */ label, /** @type {number} */ bytes) =>
            html("tr", {}, html("td", {}, ...label), html("td", {}, formatBytes(bytes)));
        const sites = moment.live.flatMap((bytes, part) =>
            bytes > 0 ? [row([swatch(siteColour(this.recording, part)), siteName(this.recording, part)], bytes)] : [],
        );
        const rss = moment.rss ? [row(["RSS"], moment.rss.total)] : [];
        this.pointer.replaceChildren(this.band(this.dragStart ?? moment, moment));
        this.tooltip.replaceChildren(
            html("b", {}, `At ${describeMoment(moment)}`),
            html("table", {}, row(["Live"], sumOf(moment.live)), ...sites.reverse(), ...rss),
        );
        placeNear(this.tooltip, event.clientX, event.clientY);
    }
}
