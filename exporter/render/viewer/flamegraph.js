/* Starts the page of one flame graph. In an SVG file, the same viewer takes the place of the still picture. */
/* global html, svg, embedded, themeButton, notesOf, Graph, Viewer */

/** @param {HTMLElement} page */
function replaceStill(page) {
    const root = document.documentElement;
    root.removeAttribute("viewBox");
    root.setAttribute("width", "100%");
    root.setAttribute("height", "100%");
    document.getElementById("still")?.replaceWith(svg("foreignObject", { width: "100%", height: "100%" }, page));
}

function startFlameGraph() {
    /** @type {{title: string, subtitle: string, notes: string[], isDiff: boolean}} */
    const { title, subtitle, notes, isDiff } = JSON.parse(embedded("page"));
    const source = { graph: new Graph("graph"), before: isDiff ? 0 : -1, after: isDiff ? 1 : 0 };
    const heading = html("div", {}, html("h1", {}, title), html("p", { class: "faint" }, subtitle));
    const page = html("main", { class: "page" }, html("header", {}, heading, themeButton()), ...notesOf(notes));
    if (document.documentElement instanceof SVGElement) replaceStill(page);
    else document.body.append(page);
    new Viewer(page, () => source).picture.element.focus({ preventScroll: true });
}

startFlameGraph();
