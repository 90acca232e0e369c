/* Starts the page of one flame graph. In an SVG file, the same viewer takes the place of the still picture. */
/* global html, svg, embedded, themeButton, notesOf, Graph, Viewer */

/**
 * The page fills whatever window it gets. An <object> without a size asks the root's attributes for one, so those
 * follow the content.
 * @param {HTMLElement} page
 * @param {HTMLElement} content
 */
function replaceStill(page, content) {
    const root = document.documentElement;
    const viewport = html("meta", { name: "viewport", content: "width=device-width, initial-scale=1" });
    root.removeAttribute("viewBox");
    root.style.width = root.style.height = "100%";
    root.append(viewport);
    document.getElementById("still")?.replaceWith(svg("foreignObject", { width: "100%", height: "100%" }, page));
    const askForSize = () => {
        if (innerWidth === 0) return; // hidden by the page around it
        root.setAttribute("width", String(innerWidth));
        root.setAttribute("height", String(content.offsetHeight + 2 * content.offsetTop + 1));
    };
    new ResizeObserver(() => requestAnimationFrame(askForSize)).observe(content);
}

function startFlameGraph() {
    /** @type {{title: string, remarks: string[], notes: string[], isDiff: boolean}} */
    const { title, remarks, notes, isDiff } = JSON.parse(embedded("page"));
    const source = { graph: new Graph("graph"), before: isDiff ? 0 : -1, after: isDiff ? 1 : 0 };
    const lines = remarks.map((remark) => html("p", { class: "faint" }, remark));
    const header = html("header", {}, html("div", {}, html("h1", {}, title), ...lines), themeButton());
    const content = html("div", {}, header, ...notesOf(notes));
    const page = html("main", { class: "page" }, content);
    if (document.documentElement instanceof SVGElement) replaceStill(page, content);
    else document.body.append(page);
    new Viewer(content, () => source).focus();
}

startFlameGraph();
