"use strict";

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads its labels as a kind of HTML, so users' text is escaped.
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const wrapped = (text) => (text.match(/\S.{0,44}(?=\s|$)|\S{45}/g) || []).map(plain).join("<br>");
const figure = (value) => String(Number(value.toPrecision(5)));

function axis(more) {
  return { gridcolor: color("rule"), linecolor: color("rule"), zeroline: false, automargin: true, ...more };
}

function plot(chart, traces, layout) {
  const base = {
    margin: { l: 44, r: 8, t: 8, b: 24 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("quiet") },
    hoverlabel: { bgcolor: color("card"), bordercolor: color("quiet"), font: { color: color("ink") }, align: "left" },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 40,
    // On a touch screen, dragging has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  Plotly.react(chart, traces, { ...base, ...layout }, { displayModeBar: false, responsive: true });
}

// Only the charts near the screen exist, so a page of thousands costs what a page of ten does.
function drawWhenNear(draw) {
  const near = new Set();
  const waiting = new Set();
  const render = (card) =>
    draw(card.querySelector(".chart"), JSON.parse(card.querySelector("script").textContent), card);
  const next = () => {
    const [card] = waiting;
    if (!card) return;
    waiting.delete(card);
    if (waiting.size) setTimeout(next);
    render(card);
  };
  const queue = (card) => {
    if (!waiting.size) setTimeout(next);
    waiting.add(card);
  };
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        if (isIntersecting) {
          near.add(target);
          queue(target);
        } else if (near.delete(target)) {
          waiting.delete(target);
          Plotly.purge(target.querySelector(".chart"));
        }
      }
    },
    { rootMargin: "400px" },
  );
  for (const chart of document.querySelectorAll(".chart")) {
    const card = chart.closest(".card");
    observer.observe(card);
    card.addEventListener("change", () => queue(card));
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => near.forEach(queue));
}

function applyFilters() {
  const chosen = [...document.querySelectorAll("[data-filter]")].filter((select) => select.value);
  const items = [...document.querySelectorAll("[data-model]")];
  for (const item of items) {
    item.hidden = chosen.some((select) => (item.dataset[select.dataset.filter] ?? select.value) !== select.value);
  }
  for (const list of document.querySelectorAll(".list")) {
    const count = list.querySelector(".count");
    const shown = list.querySelectorAll("li:not([hidden])").length;
    count.dataset.all ??= count.textContent;
    count.textContent = chosen.length ? `${shown} of ${count.dataset.all}` : count.dataset.all;
    list.hidden = !shown;
  }
  document.getElementById("no-match").hidden = !chosen.length || items.some((item) => !item.hidden);
}

document.querySelector(".filters")?.addEventListener("change", applyFilters);
addEventListener("pageshow", applyFilters);
