// An element with data-item has labels such as data-model, and is hidden if a filter names another value.
// One with data-group is hidden when all the items in it are. One with data-most shows only that many children at first.

const form = document.querySelector(".filters form");
const selects = all("select", form);
const items = all("[data-item]");
const groups = all("[data-group]").filter((group) => group.querySelector("[data-item]"));
const buttons = new Map();
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 || noun.endsWith("s") ? "" : "s"}`;
const chosen = () => selects.map(({ name }) => [name, view.get(name)]).filter(([, value]) => value);
const matches = (labels, choices = chosen()) => choices.every(([name, value]) => (labels[name] ?? value) === value);

function prepareFilters() {
  const devices = new Map(Object.entries(JSON.parse(byId("devices").textContent)));
  for (const select of selects) {
    const values = new Set(items.map((item) => item.dataset[select.name]));
    values.delete(undefined);
    const named = (value) => (select.name === "device" && devices.get(value)) || value;
    const options = [...values].filter(Boolean).map((value) => new Option(named(value), value));
    select.append(...options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true })));
    select.parentNode.hidden = values.size < 2;
  }
  form.parentNode.open = !matchMedia("(max-width: 640px)").matches;
  form.addEventListener("change", ({ target }) => keepingPlace({ [target.name]: target.value }));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    keepingPlace(Object.fromEntries(all("[name]", form).map(({ name }) => [name, ""])));
  });
}

// A page that shrinks would leave the reader at its bottom, so it goes to the start of the part that was in view.
function keepingPlace(changes) {
  const bar = form.parentNode.getBoundingClientRect();
  const part = all(".place, .details").find((each) => each.getBoundingClientRect().bottom > bar.bottom + 40);
  changeView({ ...changes, at: "" });
  if (bar.top > 0 || !selects.some(({ name }) => name in changes)) return;
  part && !part.hidden ? part.scrollIntoView() : scrollTo(0, 0);
}

function applyFilters() {
  const choices = chosen();
  for (const field of all("[name]", form)) {
    const value = view.get(field.name) ?? "";
    if (field.options && value) {
      field.parentNode.hidden = false;
      if (![...field.options].some((option) => option.value === value)) field.append(new Option(value, value));
    }
    const shown = field.type !== "date" ? value : zoomBound(field.name) ? stamp(zoomBound(field.name)).slice(0, 10) : "";
    if (field.value !== shown && !(field.type === "date" && !value && field.validity.badInput)) field.value = shown;
  }
  form.parentNode.hidden = all("label", form).every((label) => label.hidden);
  byId("chosen").textContent = [...view].filter(([name]) => name !== "at").map((pair) => pair.join(" ")).join(", ");
  const said = byId("chosen").textContent;
  Object.assign(byId("printed-filters"), { hidden: !said, textContent: `Shown with these filters: ${said}.` });
  for (const item of items) item.hidden = !matches(item.dataset, choices);
  for (const group of groups) group.hidden = !group.querySelector("[data-item]:not([hidden])") && !holdsMore(group);
  all("[data-most]").forEach(shorten);
  for (const counter of all(".count")) {
    const list = counter.closest(".list");
    const entries = counter.dataset.counts === "event" ? ".event" : ".subjects > li, .problems > li:not([data-group])";
    counter.textContent = count(all(entries, list).filter((entry) => !entry.hidden).length, counter.dataset.counts);
  }
  byId("no-match").hidden = !choices.length || items.some((item) => !item.hidden);
  if (byId("summary")) summarize(choices.length > 0);
}

// A problem of a whole run has no labels, and must outlast the problems beside it.
const holdsMore = (group) => group.querySelector(".problems > li:not([data-group])");

function shorten(list) {
  const shown = [...list.children].filter((child) => !child.hidden);
  const most = Number(list.dataset.most);
  const cut = shown.length > most + 1 && !("whole" in list.dataset);
  shown.forEach((child, place) => child.classList.toggle("folded", cut && place >= most));
  if (cut && !buttons.has(list)) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "more" });
    button.addEventListener("click", () => {
      const next = list.querySelector(":scope > .folded:not([hidden])");
      list.dataset.whole = "";
      shorten(list);
      next.tabIndex = -1;
      next.focus();
    });
    (list.closest("table") ?? list).after(button);
    buttons.set(list, button);
  }
  if (buttons.has(list)) Object.assign(buttons.get(list), { hidden: !cut, textContent: `Show ${shown.length - most} more` });
}

function summarize(filtered) {
  const line = byId("filtered-summary");
  line.hidden = !filtered;
  byId("summary").classList.toggle("unfiltered", filtered);
  if (!filtered) return;
  const having = (verdict) => all(`[data-verdict=${verdict}]:not([hidden])`).length;
  const judged = all(".card[data-judged]:not([hidden])").length;
  const found = [
    having("regression") ? count(having("regression"), "regression") : judged && "no regression",
    having("hidden-regression") && `but ${count(having("hidden-regression"), "regression")} that the page's own filters hide`,
    having("suspected") && `${having("suspected")} suspected`,
    having("stale") && `${having("stale")} stale`,
    having("method") && `${count(having("method"), "change")} of method`,
    having("improvement") && count(having("improvement"), "improvement"),
  ].filter(Boolean).join(", ");
  line.textContent = judged
    ? `In the ${count(judged, "series")} that these filters leave: ${found}.`
    : `These filters leave no series that could be judged${found && `; ${found}`}.`;
  line.classList.toggle("bad", having("regression") + having("hidden-regression") > 0);
}
