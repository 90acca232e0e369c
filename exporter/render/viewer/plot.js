/* The frame of a chart of bytes over time: its scales and its axes. */
/* global svg, formatBytes */
/* exported Plot */

const MARGINS = { left: 58, right: 10, bottom: 26 };
const PIXELS_FOR_EACH_TIME = 90;
const TIME_STEPS = [
    ...[0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30],
    ...[1, 2, 5, 10, 30].map((minutes) => minutes * 60),
    ...[1, 2, 6, 12].map((hours) => hours * 3600),
    ...[1, 2, 7, 30, 365].map((days) => days * 86400),
];

/** @param {number} range */
function roundStep(range) {
    const power = 10 ** Math.floor(Math.log10(range / 5));
    return power * ([1, 2, 5].find((factor) => range / (factor * power) <= 5) ?? 10);
}

class Plot {
    /** @param {{width: number, from: number, to: number, largest: number}} extent Pixels, seconds and bytes. */
    constructor({ width, from, to, largest }) {
        this.width = width;
        this.from = from;
        this.to = to > from ? to : from + 1;
        this.highest = 1.04 * Math.max(1000, largest);
        /** What is above the bytes is for labels. */
        this.top = 12;
    }

    get bottom() {
        return this.top + (this.width < 640 ? 170 : 220);
    }

    get height() {
        return this.bottom + MARGINS.bottom;
    }

    /** @param {number} share Of the time axis. */
    across(share) {
        return MARGINS.left + share * (this.width - MARGINS.left - MARGINS.right);
    }

    /** @param {number} seconds */
    x(seconds) {
        return this.across(Math.max(0, seconds - this.from) / (this.to - this.from));
    }

    /** @param {number} bytes */
    y(bytes) {
        return this.bottom - (bytes / this.highest) * (this.bottom - this.top);
    }

    /**
     * @param {string} kind A class.
     * @param {number} bytes
     */
    level(kind, bytes) {
        return svg("path", { class: kind, d: `M${MARGINS.left} ${this.y(bytes)}H${this.across(1)}` });
    }

    sizeAxis() {
        const step = roundStep(this.highest);
        return Array.from({ length: Math.floor(this.highest / step) + 1 }, (_, i) => [
            this.level("grid", i * step),
            svg(
                "text",
                { x: MARGINS.left - 6, y: this.y(i * step) + 4, "text-anchor": "end" },
                formatBytes(i * step).replace(".0", ""),
            ),
        ]).flat();
    }

    /**
     * @param {number} x
     * @param {string} text
     */
    timeLabel(x, text) {
        const anchor = x > this.width - 22 ? "end" : "middle";
        return svg("text", { class: "time", x, y: this.height - 8, "text-anchor": anchor }, text);
    }

    timeAxis() {
        const duration = this.to - this.from;
        const step = TIME_STEPS.find((one) => duration / one <= this.width / PIXELS_FOR_EACH_TIME) ?? duration;
        const [unit, name] =
            step >= 86400 ? [86400, "d"] : step >= 3600 ? [3600, "h"] : step >= 60 ? [60, "min"] : [1, "s"];
        const first = Math.ceil(this.from / step);
        return Array.from({ length: Math.floor(this.to / step) - first + 1 }, (_, i) => (first + i) * step).map(
            (seconds) => this.timeLabel(this.x(seconds), `${Number((seconds / unit).toFixed(3))} ${name}`),
        );
    }
}
