"use strict";

const linked = [...document.querySelectorAll("[data-steps], [data-ends]")];
const stepsOf = (element) => (element.dataset.steps ?? element.dataset.ends).split(" ").filter(Boolean);

// Scrolls the element's own pane, and never the page.
function reveal(element) {
  const pane = element.closest(".scroller");
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - Math.max(32, (outer.height - inner.height) / 3);
  }
}

function choose(origin) {
  const steps = new Set(origin ? stepsOf(origin) : []);
  const chosen = linked.filter((element) => stepsOf(element).some((step) => steps.has(step)));
  for (const element of linked) element.classList.remove("chosen");
  for (const element of chosen) element.classList.add("chosen");
  if (origin && !origin.matches(".card")) {
    for (const card of document.querySelectorAll(".card")) card.open = steps.size === 1 && card.matches(".chosen");
  }
  for (const pane of document.querySelectorAll(".scroller")) {
    const first = pane.querySelector(".line.chosen, .card.chosen, .node.chosen");
    if (first && !pane.contains(origin)) reveal(first);
  }
}

document.addEventListener("click", (event) => {
  if (!event.target.closest("pre, #stages")) choose(event.target.closest("[data-steps]"));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") choose(null);
  if (["Enter", " "].includes(event.key) && event.target.matches(".line")) {
    event.preventDefault();
    choose(event.target);
  }
});

// The first line that became a kernel may be far down its file.
const firstLine = document.querySelector(".line[data-steps]");
if (firstLine) reveal(firstLine);
