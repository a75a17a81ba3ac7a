// Each column is its sorted distinct `values`, null last, and each row's index into them, `codes`.
// Only one page of rows is ever in the document.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const bytes = Uint8Array.from(atob(byId("packed").textContent), (c) => c.charCodeAt(0));
const unpacked = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
const columns = new Map(Object.entries(await unpacked.json()));
const shown = [];
const filters = new Map(); // a column's name → whether each of its values passes
let sorted = Uint32Array.from(columns.get("id").codes.keys());
let matching = sorted;
let page = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const valueAt = (name, row) => columns.get(name).values[columns.get(name).codes[row]];

function words(name, value) {
  if (value === null) return name.startsWith("leak_") && isChoice(name) ? "not checked" : "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return String(typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : value);
}

function isChoice(name) {
  const flags = ["leak_duplicate", "leak_composition", "leak_chemical_system", "leak_prototype"];
  return name.endsWith("_status") || flags.includes(name) || typeof columns.get(name).values[0] === "boolean";
}

function cell(name, row) {
  const text = words(name, valueAt(name, row));
  if (!name.endsWith("_status") || !text) return element("td", {}, text);
  const badge = element("span", { className: "badge" }, text);
  badge.dataset.status = text;
  return element("td", {}, badge);
}

function toggleDetail(line, row) {
  if (line.nextSibling?.className === "detail") return line.nextSibling.remove();
  const items = [...columns.keys()].flatMap((name) => {
    const text = words(name, valueAt(name, row));
    return text ? [element("dt", {}, name), element("dd", {}, text)] : [];
  });
  const list = element("td", { colSpan: shown.length }, element("dl", {}, ...items));
  line.after(element("tr", { className: "detail" }, list));
}

function show(number) {
  page = number;
  const start = page * PAGE;
  const lines = Array.from(matching.subarray(start, start + PAGE), (row) => {
    const line = element("tr", { tabIndex: 0 }, ...shown.map((name) => cell(name, row)));
    line.onclick = () => toggleDetail(line, row);
    line.onkeydown = ({ key }) => key === "Enter" && line.click();
    return line;
  });
  byId("rows").tBodies[0].replaceChildren(...lines);
  const [first, last, all] = [start + 1, start + lines.length, matching.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = lines.length ? `${first} to ${last} of ${all}` : "No row matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE >= matching.length;
}

function refilter() {
  matching = sorted;
  for (const [name, passes] of filters) {
    const { codes } = columns.get(name);
    matching = matching.filter((row) => passes[codes[row]]);
  }
  show(0);
}

function filterBy(name, query) {
  const [, sign, limit] = query.match(/^\s*([<>]=?)\s*(-?[\d.]+(?:e-?\d+)?)\s*$/) ?? [];
  const passes = (value) => {
    if (isChoice(name)) return words(name, value) === query;
    if (!sign || typeof value !== "number") return words(name, value).toLowerCase().includes(query.toLowerCase());
    return value === +limit ? sign.endsWith("=") : value > +limit === sign.startsWith(">");
  };
  query ? filters.set(name, columns.get(name).values.map(passes)) : filters.delete(name);
  refilter();
}

function sortBy(name, heading) {
  const descending = heading.ariaSort === "ascending";
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const { values, codes } = columns.get(name);
  const ranks = values.map((value, code) => (descending && value !== null ? -code : code));
  sorted = sorted.slice().sort((a, b) => ranks[codes[a]] - ranks[codes[b]] || a - b);
  refilter();
}

function addColumn(name) {
  if (shown.includes(name)) return;
  shown.push(name);
  const choices = () => new Set(["", ...columns.get(name).values.map((value) => words(name, value))]);
  const filter = isChoice(name)
    ? element("select", {}, ...Array.from(choices(), (text) => new Option(text || "all", text)))
    : element("input", { type: "search" });
  Object.assign(filter, { name, ariaLabel: `Filter ${name}`, oninput: () => filterBy(name, filter.value) });
  const title = name.replace(/_status$/, "").replaceAll("_", " ");
  const heading = element("th", {}, element("button", { onclick: () => sortBy(name, heading) }, title), filter);
  byId("rows").tHead.rows[0].append(heading);
}

JSON.parse(byId("shown").textContent).forEach(addColumn);
byId("more").append(...Array.from(columns.keys(), (name) => new Option(name, name)));
byId("more").onchange = ({ target }) => {
  addColumn(target.value);
  target.selectedIndex = 0;
  show(page);
};
byId("previous").onclick = () => show(page - 1);
byId("next").onclick = () => show(page + 1);
show(0);
