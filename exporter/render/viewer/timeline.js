/* One process's live bytes by site over time, beside RSS. A click picks a moment, and a drag picks two. */
/* global html, svg, swatch, placeNear, formatBytes, Plot, sumOf, bandOf, describeTime, describeMoment */
/* exported Timeline, FEWEST_FOR_AREAS, keyOfBand */

const FEWEST_FOR_AREAS = 4; // between fewer moments, a line would only be a guess
const LABEL = { height: 20, letterWidth: 6.8, gap: 10 };

/** @param {Band & {colour: string}} band */
function keyOfBand({ name, label, colour, leaks }) {
    const key = html("span", { title: name ?? "" }, swatch(colour), label);
    if (leaks) key.append(" ", html("span", { class: "tag leak" }, "leak"));
    return key;
}

class Timeline {
    /** @param {(after: Moment, before: Moment | undefined) => void} pick */
    constructor(pick) {
        this.pick = pick;
        this.chart = svg("svg", { class: "chart timeline", role: "group", "aria-label": "Bytes over time" });
        this.chosen = svg("g", { class: "chosen" });
        this.pointer = svg("g", { class: "pointer" });
        this.legend = html("div", { class: "legend" });
        this.tooltip = html("div", { class: "tooltip", hidden: "" });
        this.element = html("div", {}, this.chart, this.legend, this.tooltip);
        /** @type {Recording} */
        this.recording = { moments: [], sites: [], profileCount: 0, memoryLimit: 0 };
        this.plot = new Plot({ width: 0, from: 0, to: 0, largest: 0 });
        /** @type {Map<EventTarget | null, Moment>} */
        this.labels = new Map();
        /** @type {Moment | undefined} */
        this.dragStart = undefined;
        this.listen();
    }

    listen() {
        this.chart.addEventListener("pointerdown", (event) => {
            if (event.button !== 0 || this.labels.has(event.target)) return;
            this.dragStart = this.momentAt(event);
            this.chart.setPointerCapture(event.pointerId);
        });
        this.chart.addEventListener("pointermove", (event) => this.hover(event));
        this.chart.addEventListener("pointerup", (event) => {
            if (!this.dragStart) return;
            const [before, after] = [this.dragStart, this.momentAt(event)].sort((a, b) => this.x(a) - this.x(b));
            this.dragStart = undefined;
            this.pick(after, before === after ? undefined : before);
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

    halfColumn() {
        return this.hasColumns() ? Math.min(70, this.plot.width / 14) : 0;
    }

    /** @param {Moment} moment */
    x(moment) {
        const { moments } = this.recording;
        if (!this.hasColumns()) return this.plot.x(moment.elapsed / 1000);
        return this.plot.across((moments.findIndex((one) => one.key === moment.key) + 0.5) / moments.length);
    }

    /** @param {PointerEvent} event */
    momentAt(event) {
        const x = event.clientX - this.chart.getBoundingClientRect().left;
        const distance = (/** @type {Moment} */ moment) => (moment.details ? Math.abs(this.x(moment) - x) : Infinity);
        return (
            this.labels.get(event.target) ??
            this.recording.moments.reduce((best, next) => (distance(next) <= distance(best) ? next : best))
        );
    }

    /**
     * @param {Recording} recording
     * @param {number} from Where the time axis starts, in seconds.
     * @param {Moment} after
     * @param {Moment | undefined} before
     */
    show(recording, from, after, before) {
        const width = this.element.clientWidth;
        if (recording !== this.recording || width !== this.plot.width) {
            this.recording = recording;
            this.draw(width, from);
        }
        this.chosen.replaceChildren(this.span(before ?? after, after));
    }

    /**
     * @param {number} width
     * @param {number} from
     */
    draw(width, from) {
        const { moments, sites, memoryLimit, source } = this.recording;
        const most = Math.max(...moments.map((moment) => Math.max(sumOf(moment.live), moment.rss?.total ?? 0)));
        const limit = memoryLimit <= 2 * most ? memoryLimit : 0;
        const to =
            (source ?? this.recording).moments.reduce((last, moment) => Math.max(last, moment.elapsed), 0) / 1000;
        const plot = (this.plot = new Plot({ width, from, to, largest: Math.max(most, limit) }));
        const marks = this.marks(); // first, since they move the plot down
        const parts = [...Array(sites.length + 1).keys()].filter((part) => moments.some((at) => at.live[part] > 0));
        const layers = parts.map((part) =>
            svg("path", { class: bandOf(this.recording, part).colour, d: this.layer(part) }),
        );
        const times = this.hasColumns()
            ? moments.map((moment) => plot.timeLabel(this.x(moment), describeTime(moment.elapsed)))
            : plot.timeAxis();
        const rss = source ? [] : this.rssLine();
        this.chart.setAttribute("height", String(plot.height));
        this.chart.replaceChildren(
            ...plot.sizeAxis(),
            ...times,
            ...layers,
            ...rss,
            this.chosen,
            this.pointer,
            ...marks,
        );
        if (limit) {
            const place = { class: "limit", x: plot.across(0) + 6, y: plot.y(limit) + 14 };
            this.chart.append(plot.level("mark", limit), svg("text", place, `memory limit, ${formatBytes(limit)}`));
        }
        this.legend.replaceChildren(...parts.map((part) => keyOfBand(bandOf(this.recording, part))));
        if (rss.length) this.legend.append(html("span", {}, html("i", { class: "line-key" }), "RSS"));
    }

    /** @param {number} part */
    layer(part) {
        const { moments } = this.recording;
        const level = (/** @type {Moment} */ moment, /** @type {number} */ count) =>
            this.plot.y(sumOf(moment.live.slice(0, count)));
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

    /** Each reading stands at the time when it was taken, which need not be that of its profile. */
    rssLine() {
        const { plot } = this;
        const half = this.halfColumn() + 8;
        const steps = this.recording.moments
            .flatMap((moment) => (moment.rss ? [{ moment, ...moment.rss }] : []))
            .sort((a, b) => a.elapsed - b.elapsed)
            .map(({ moment, elapsed, total }) =>
                this.hasColumns()
                    ? `M${this.x(moment) - half} ${plot.y(total)}h${2 * half}`
                    : `L${plot.x(Math.min(elapsed / 1000, plot.to))} ${plot.y(total)}`,
            );
        return steps.length ? [svg("path", { class: "rss", d: `M${steps.join("").slice(1)}` })] : [];
    }

    /** The end, the last failure and the peak, from right to left. */
    events() {
        const { moments, source } = this.recording;
        const events = ["final", "alloc-failed"].flatMap((reason) => {
            const moment = moments.findLast((one) => one.reason === reason);
            return moment ? [{ moment, text: moment.mark ?? reason }] : [];
        });
        const highest = moments.reduce((best, moment) => (sumOf(moment.live) > sumOf(best.live) ? moment : best));
        const peak = moments.find((moment) => moment.reason === "peak") ?? highest;
        if (!source && peak.details && sumOf(peak.live) > 0)
            events.push({ moment: peak, text: `peak, ${formatBytes(sumOf(peak.live))}` });
        return events.sort((a, b) => this.x(b.moment) - this.x(a.moment));
    }

    /** Each label ends at its line if it can, and goes a row lower if the one before is in its way. */
    marks() {
        const { plot } = this;
        const most = Math.floor(plot.width / LABEL.letterWidth);
        let [row, room] = [0, Infinity];
        const placed = this.events().map(({ moment, text }) => {
            const shown = text.length > most ? `${text.slice(0, most - 1)}…` : text;
            const length = LABEL.letterWidth * shown.length;
            const end = Math.max(this.x(moment) + 4, length);
            if (end > room) row++;
            room = end - length - LABEL.gap;
            return { moment, shown, end, y: 13 + row * LABEL.height };
        });
        plot.top = (row + 1) * LABEL.height + 8;
        this.labels.clear();
        return placed.flatMap(({ moment, shown, end, y }) => [
            svg("path", { class: "mark", d: `M${this.x(moment)} ${y + 5}V${plot.bottom}` }),
            this.label(moment, { x: end, y }, shown),
        ]);
    }

    /**
     * @param {Moment} moment
     * @param {Attributes} place
     * @param {string} text
     */
    label(moment, place, text) {
        const label = svg(
            "text",
            { class: "event", role: "button", tabindex: 0, "text-anchor": "end", ...place },
            text,
        );
        label.addEventListener("click", () => this.pick(moment, undefined));
        label.addEventListener("keydown", ({ key }) => key === "Enter" && this.pick(moment, undefined));
        this.labels.set(label, moment);
        return label;
    }

    /**
     * @param {Moment} first
     * @param {Moment} second
     */
    span(first, second) {
        const spread = this.hasColumns() ? this.halfColumn() + 12 : 0.5;
        const x = Math.min(this.x(first), this.x(second)) - spread;
        const width = Math.abs(this.x(first) - this.x(second)) + 2 * spread;
        return svg("rect", { x, width, y: this.plot.top - 4, height: this.plot.bottom - this.plot.top + 4 });
    }

    /** @param {PointerEvent} event */
    hover(event) {
        const moment = this.momentAt(event);
        const row = (/** @type {(Node | string)[]} */ label, /** @type {number} */ bytes) =>
            html("tr", {}, html("td", {}, ...label), html("td", {}, formatBytes(bytes)));
        const bands = moment.live.flatMap((bytes, part) => {
            const { colour, label } = bandOf(this.recording, part);
            return bytes > 0 ? [row([swatch(colour), label], bytes)] : [];
        });
        const live = this.recording.source ? [] : [row(["Live"], sumOf(moment.live))];
        const rss = moment.rss ? [row(["RSS"], moment.rss.total)] : [];
        this.pointer.replaceChildren(this.span(this.dragStart ?? moment, moment));
        this.tooltip.replaceChildren(
            html("b", {}, `At ${describeMoment(moment)}`),
            html("table", {}, ...live, ...bands.reverse(), ...rss),
        );
        placeNear(this.tooltip, event.clientX, event.clientY);
    }
}
