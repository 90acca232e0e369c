/* All processes on one time axis: a line for each, in the colour of its verdict. A click opens the nearest. */
/* global html, svg, placeNear, formatBytes, Plot, sumOf, describeMoment */
/* exported Overview */

const VERDICT_LABELS = new Map([
    ["leak", "leak"],
    ["unexplained", "unexplained growth"],
    ["too-short", "too short to tell"],
    ["no-leak", "no leak"],
]);

/** @typedef {{process: Process, moment: Moment, x: number, y: number}} Point */

/**
 * How far a place is from the line between two points.
 * @param {number} x
 * @param {number} y
 * @param {Point} from
 * @param {Point} to
 */
function distanceToLine(x, y, from, to) {
    const [across, down] = [to.x - from.x, to.y - from.y];
    const along = ((x - from.x) * across + (y - from.y) * down) / (across ** 2 + down ** 2 || 1);
    const share = Math.min(1, Math.max(0, along));
    return Math.hypot(from.x + share * across - x, from.y + share * down - y);
}

class Overview {
    /**
     * @param {Service} service
     * @param {(process: Process) => void} open
     */
    constructor(service, open) {
        this.service = service;
        this.chart = svg("svg", { class: "chart overview", role: "img", "aria-label": "Each process over time" });
        this.legend = html("div", { class: "legend" });
        this.tooltip = html("div", { class: "tooltip", hidden: "" });
        this.element = html("div", {}, this.chart, this.legend, this.tooltip);
        /** @type {{points: Point[], element: SVGElement}[]} */
        this.lines = [];
        this.drawn = "";
        this.chart.addEventListener("pointermove", (event) => this.hover(event));
        this.chart.addEventListener("pointerleave", () => this.hover(undefined));
        this.chart.addEventListener("click", (event) => {
            const point = this.pointAt(event);
            if (point) open(point.process);
        });
    }

    /**
     * @param {string} name Of a view.
     * @param {Process | undefined} chosen
     */
    show(name, chosen) {
        const width = this.element.clientWidth;
        if (this.drawn !== `${name} ${width}`) this.draw(name, width);
        this.drawn = `${name} ${width}`;
        for (const { points, element } of this.lines) element.classList.toggle("shown", points[0].process === chosen);
    }

    /**
     * @param {string} name
     * @param {number} width
     */
    draw(name, width) {
        const processes = this.service.processes.filter((process) => process.recordings[name]);
        const histories = processes.map((process) =>
            process.recordings[name].moments.map((moment) => ({
                process,
                moment,
                seconds: process.began + moment.elapsed / 1000,
                bytes: sumOf(moment.live),
            })),
        );
        const most = (/** @type {"seconds" | "bytes"} */ key) =>
            histories.flat().reduce((largest, point) => Math.max(largest, point[key]), 0);
        const plot = new Plot({ width, from: 0, to: most("seconds"), largest: most("bytes") });
        this.lines = histories.map((history) => {
            const points = history.map((point) => ({ ...point, x: plot.x(point.seconds), y: plot.y(point.bytes) }));
            return { points, element: Overview.line(points, name) };
        });
        const lines = this.lines.map((line) => line.element).reverse(); // the most telling on top
        this.chart.setAttribute("height", String(plot.height));
        this.chart.replaceChildren(...plot.sizeAxis(), ...plot.timeAxis(), ...lines);
        const verdicts = [...VERDICT_LABELS].filter(([verdict]) => processes.some((one) => one.verdict === verdict));
        this.legend.replaceChildren(
            ...verdicts.map(([verdict, label]) => html("span", {}, html("i", { class: `line-key ${verdict}` }), label)),
        );
        if (this.chart.querySelector(".end")) this.legend.append(html("span", {}, "● ended"));
        if (this.chart.querySelector(".death")) this.legend.append(html("span", {}, "✕ killed or failed"));
    }

    /**
     * @param {Point[]} points
     * @param {string} name
     */
    static line(points, name) {
        const { process, x, y } = points[points.length - 1];
        const course = points.map((point) => `${point.x.toFixed(1)} ${point.y.toFixed(1)}`).join("L");
        const line = svg("g", { class: `line ${process.verdict}` }, svg("path", { d: `M${course}h0.1` }));
        const { moments } = process.recordings[name].source ?? process.recordings[name];
        if (process.endedBadly)
            line.append(svg("path", { class: "death", d: `M${x - 5} ${y - 5}l10 10m0 -10l-10 10` }));
        else if (moments.some((moment) => moment.reason === "final"))
            line.append(svg("circle", { class: "end", cx: x, cy: y, r: 2.5 }));
        return line;
    }

    /**
     * On the nearest line, the point that is nearest in time.
     * @param {MouseEvent} event
     */
    pointAt(event) {
        const { left, top } = this.chart.getBoundingClientRect();
        const [x, y] = [event.clientX - left, event.clientY - top];
        const distances = this.lines.map(({ points }) =>
            Math.min(...points.map((point, i) => distanceToLine(x, y, points[i - 1] ?? point, point))),
        );
        const line = this.lines.at(distances.indexOf(Math.min(...distances)));
        return line?.points.reduce((best, next) => (Math.abs(next.x - x) <= Math.abs(best.x - x) ? next : best));
    }

    /** @param {MouseEvent | undefined} event */
    hover(event) {
        const point = event && this.pointAt(event);
        for (const { points, element } of this.lines)
            element.classList.toggle("pointed", points[0].process === point?.process);
        this.tooltip.hidden = true;
        if (!event || !point) return;
        const { process, moment } = point;
        this.tooltip.replaceChildren(
            html("b", {}, process.label),
            `, ${VERDICT_LABELS.get(process.verdict)}`,
            html("div", {}, `${formatBytes(sumOf(moment.live))} at an age of ${describeMoment(moment)}`),
        );
        placeNear(this.tooltip, event.clientX, event.clientY);
    }
}
