"use strict";
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

// A line that starts out open shows only its changes and refusals, until it is clicked.
all(".stretch details[open]:has(.mark:not(.passed, .missed, .warning))").forEach((line) => line.classList.add("brief"));

// Going to a line or a graph opens what hides it.
let here = null;
function goTo(element) {
  here?.classList.remove("here");
  here = element;
  here.classList.add("here");
  here.classList.remove("brief");
  for (let around = element; around; around = around.parentElement) {
    around.hidden = false;
    if (around.localName === "details") around.open = true;
  }
  element.scrollIntoView();
}
function followHash() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("p, details")) goTo(target);
}
addEventListener("hashchange", followHash);
followHash();

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  all("th", heading.parentElement).forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = descending ? "descending" : "ascending";
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
  const order = (a, b) => (numeric ? number(a) - number(b) : text(a).localeCompare(text(b), "en", { numeric: true }));
  body.append(...Array.from(body.rows).sort((a, b) => (descending ? order(b, a) : order(a, b))));
}

addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest(".brief > summary")) {
    target.closest(".brief").classList.remove("brief");
    event.preventDefault();
  }
  if (target.closest(".sorts th")) sortBy(target.closest("th"));
  if (target.closest("a")?.hash === location.hash) followHash();
  target.closest(".picture")?.classList.toggle("full");
});
for (const zoom of all(".zoom")) {
  zoom.oninput = () => zoom.closest("figure").style.setProperty("--zoom", zoom.value);
}

function controlSource(filter) {
  const groups = all(".groups input");
  const hiding = document.head.appendChild(document.createElement("style"));
  const chosen = (checked) => groups.filter((group) => group.checked === checked).map((group) => `.${group.value}`).join();
  const wanted = () => filter.value.trim().toLowerCase();
  const holds = (element, marks, text) =>
    element.querySelector(marks || ":not(*)") !== null && element.textContent.toLowerCase().includes(text);

  function narrow() {
    const [shown, hidden, text] = [chosen(true), chosen(false), wanted()];
    hiding.textContent = hidden && `.stretch :is(${hidden}) { display: none }`;
    for (const file of all(".file")) {
      const stretches = all(".stretch", file);
      stretches.forEach((stretch) => (stretch.hidden = !holds(stretch, hidden ? shown : "*", text)));
      file.hidden = stretches.every((stretch) => stretch.hidden);
    }
  }

  function markedLines() {
    const [shown, text] = [chosen(true), wanted()];
    return all(".stretch details").filter((line) => holds(line, shown, text));
  }

  function step(forwards) {
    const lines = forwards ? markedLines() : markedLines().reverse();
    const beyond = forwards ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    const next = lines.find((line) => here?.compareDocumentPosition(line) & beyond) ?? lines[0];
    if (next) goTo(next);
  }

  let typing;
  filter.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(narrow, 150);
  };
  groups.forEach((group) => (group.onchange = narrow));
  const actions = {
    next: () => step(true),
    previous: () => step(false),
    "open-all": () => markedLines().forEach((line) => Object.assign(line, { open: true }).classList.remove("brief")),
    "close-all": () => all(".stretch details").forEach((line) => Object.assign(line, { open: false }).classList.remove("brief")),
    "toggle-groups": () => {
      const checked = !groups.every((group) => group.checked);
      groups.forEach((group) => (group.checked = checked));
      narrow();
    },
  };
  Object.entries(actions).forEach(([id, action]) => (document.getElementById(id).onclick = action));
  addEventListener("keydown", (event) => {
    const isPlain = event.target !== filter && !event.ctrlKey && !event.metaKey && !event.altKey;
    if (isPlain && ["n", "p"].includes(event.key)) step(event.key === "n");
  });
}
all("#filter").forEach(controlSource);
