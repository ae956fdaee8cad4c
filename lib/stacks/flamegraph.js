/* Draws the flame graph. Names reach the page only through textContent, so they stay text. */
/* eslint-env browser, es2017 */
"use strict";

const ROW_PX = 18;
const NARROWEST_PX = 0.5;
const NARROWEST_LABEL_PX = 24;
const KINDS = [
    {name: "user", hue: 28, saturation: 90},
    {name: "kernel", hue: 205, saturation: 65},
    {name: "JIT", hue: 115, saturation: 50},
    {name: "other", hue: 0, saturation: 0},
];

const byId = id => document.getElementById(id);
const {strings, frames: functions, calls, sides} = JSON.parse(byId("profile").textContent);
const compared = sides.length > 1;
const graph = byId("graph");

/* Calls are listed before their callees, so a subtree is the range from a call to its end. Call 0 is the root. */
const count = calls.length / 2;
const frameOf = call => calls[2 * call];
const depthOf = call => calls[2 * call + 1];
const nameOf = call => (call ? strings[functions[frameOf(call)][0]] : "all");
const callers = new Int32Array(count);
const ends = new Int32Array(count).fill(count);
const view = {side: 0, zoom: 0, matches: []};

function link() {
    const path = [0];
    for (let call = 1; call < count; call++) {
        while (path.length > depthOf(call))
            ends[path.pop()] = call;
        callers[call] = path[path.length - 1];
        path.push(call);
    }
}

function share(side, call) {
    return sides[side].totals[call] / (sides[side].totals[0] || 1);
}

function percent(fraction) {
    return `${(100 * fraction).toFixed(2)}%`;
}

function kindColour(kind, variation) {
    return `hsl(${kind.hue + variation % 29 - 14} ${kind.saturation}% ${68 + variation % 11}%)`;
}

function changeColour(strength) {
    return `hsl(${strength > 0 ? 4 : 215} ${strength ? 85 : 0}% ${90 - 30 * Math.abs(strength)}%)`;
}

function colour(call) {
    if (compared) {
        const after = share(0, call), before = share(1, call);
        return changeColour((after - before) / (Math.max(after, before) || 1));
    }
    let hash = 0;
    for (const character of nameOf(call).slice(0, 64))
        hash = (hash * 31 + character.codePointAt(0)) % 65521;
    return kindColour(KINDS[call ? functions[frameOf(call)][2] : KINDS.length - 1], hash);
}

function box(call, left, width) {
    const element = document.createElement("div");
    element.dataset.call = call;
    element.style.cssText = `left:${left}px;width:${width > 3 ? width - 1 : width}px;` +
        `bottom:${depthOf(call) * ROW_PX}px;background:${colour(call)}`;
    element.classList.toggle("caller", call < view.zoom);
    element.classList.toggle("match", call > 0 && view.matches[frameOf(call)] === true);
    if (width >= NARROWEST_LABEL_PX)
        element.textContent = nameOf(call);
    return element;
}

function draw() {
    const totals = sides[view.side].totals, width = graph.clientWidth;
    const boxes = document.createDocumentFragment();
    for (let call = view.zoom; call > 0;) {
        call = callers[call];
        boxes.append(box(call, 0, width));
    }

    const scale = width / totals[view.zoom], lefts = [];
    let deepest = depthOf(view.zoom);
    lefts[deepest] = 0;
    for (let call = view.zoom; totals[view.zoom] > 0 && call < ends[view.zoom];) {
        const depth = depthOf(call), left = lefts[depth], span = totals[call] * scale;
        lefts[depth] = left + span;
        lefts[depth + 1] = left;
        if (span < NARROWEST_PX) {
            call = ends[call];
            continue;
        }
        deepest = Math.max(deepest, depth);
        boxes.append(box(call++, left, span));
    }
    graph.style.height = `${(deepest + 1) * ROW_PX}px`;
    graph.replaceChildren(totals[0] > 0 ? boxes : "No samples.");
    byId("reset").disabled = view.zoom === 0;
}

function amount(side, call) {
    const value = sides[side].totals[call], unit = sides[side].unit;
    const text = unit === "nanoseconds" ? `${(value / 1e6).toLocaleString("en")} ms`
        : `${value.toLocaleString("en")} ${unit}`;
    return `${text} (${percent(share(side, call))})`;
}

function describe(element) {
    if (element.dataset.call === undefined)
        return;
    const call = Number(element.dataset.call), file = call ? strings[functions[frameOf(call)][1]] : "";
    const details = (compared ? `${amount(1, call)} \u2192 ` : "") + amount(0, call) + (file && ` in ${file}`);
    byId("name").textContent = nameOf(call);
    byId("details").textContent = details;
    element.title = `${nameOf(call)}\n${details}`;
}

/* C++ names are full of brackets and stars, so the text matches as it stands, and also as an expression. */
function matcher(text) {
    const holds = name => name.toLowerCase().includes(text.toLowerCase());
    try {
        const expression = new RegExp(text, "i");
        return name => holds(name) || expression.test(name);
    } catch (error) {
        return holds;
    }
}

function search() {
    const text = byId("search").value, matches = matcher(text);
    view.matches = text ? functions.map(frame => matches(strings[frame[0]])) : [];
    let matched = 0;
    for (let call = 1; call < count;) {
        const hit = view.matches[frameOf(call)];
        matched += hit ? share(view.side, call) : 0;
        call = hit ? ends[call] : call + 1;
    }
    byId("matched").textContent = text && `${percent(matched)} matched`;
    draw();
}

function zoom(call) {
    view.zoom = call;
    draw();
}

function showHeading() {
    const [after, before] = sides, line = side => (side.title && `${side.title}: `) + side.about;
    document.title = (compared ? "Difference" : after.title) || "Flame graph";
    document.querySelector("h1").textContent = document.title;
    byId("about").textContent = compared ? `Before: ${line(before)}\nAfter: ${line(after)}` : after.about;
    byId("side").hidden = !compared;
    byId("details").textContent = "Click a frame to zoom, / to search, Esc to reset.";
    const legend = compared ? [["share fell", changeColour(-0.7)], ["share grew", changeColour(0.7)]]
        : KINDS.map(kind => [kind.name, kindColour(kind, 14)]);
    for (const [name, background] of legend) {
        const swatch = byId("legend").appendChild(document.createElement("span"));
        swatch.textContent = name;
        swatch.style.background = background;
    }
}

graph.addEventListener("mouseover", event => describe(event.target));
graph.addEventListener("click", event => event.target.dataset.call && zoom(Number(event.target.dataset.call)));
byId("reset").addEventListener("click", () => zoom(0));
byId("search").addEventListener("input", search);
byId("side").addEventListener("change", event => {
    view.side = Number(event.target.value);
    view.zoom = 0;
    search();
});
window.addEventListener("resize", draw);
window.addEventListener("keydown", event => {
    if (event.key === "Escape") {
        byId("search").value = "";
        view.zoom = 0;
        search();
    } else if (event.key === "/" && event.target !== byId("search")) {
        event.preventDefault();
        byId("search").focus();
    }
});

link();
showHeading();
draw();
