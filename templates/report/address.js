// The filters, the zoom and the part in view are kept after the address's "#", so a link or a reload keeps them.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
let view = readAddress();

function readAddress() {
  const text = location.hash.slice(1);
  return new URLSearchParams(text && !text.includes("=") ? { at: text } : text);
}

// An empty value takes its name out of the address.
function changeView(changes) {
  for (const [name, value] of Object.entries(changes)) value ? view.set(name, value) : view.delete(name);
  // Safari refuses many quick changes of the address, as a held key makes. An address that the reader gives meanwhile wins.
  const before = location.hash;
  clearTimeout(changeView.timer);
  changeView.timer = setTimeout(() => location.hash === before && history.replaceState(null, "", `#${view}`), 50);
  showView();
}

function showView() {
  applyFilters();
  redrawCharts();
}

function goTo(id) {
  const target = byId(id);
  all(".target").forEach((old) => old.classList.remove("target"));
  if (!target) return;
  target.classList.add("target");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function start() {
  prepareFilters();
  prepareCharts();
  const follow = () => {
    view = readAddress();
    showView();
    document.body.classList.add("started");
    goTo(view.get("at"));
  };
  addEventListener("hashchange", follow);
  // A link to a part of the page keeps the filters.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    clearTimeout(changeView.timer);
    view.set("at", link.hash.slice(1));
    history.pushState(null, "", `#${view}`);
    goTo(view.get("at"));
  });
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = all("details.list:not([open])");
    folded.forEach((list) => (list.open = true));
    drawAllCharts();
  });
  addEventListener("afterprint", () => folded.forEach((list) => (list.open = false)));
  follow();
}
