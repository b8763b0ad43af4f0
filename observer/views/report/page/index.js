// The table of trials. Its filters, order and length are in the address, so that Back and a shared link restore them.

const PAGE = 100;
const unpack = (value) => (Array.isArray(value) ? value.map(unpack) : typeof value === "number" ? data.texts[value] : value && Number(value));
const trials = data.rows.map((row, rank) => {
  const trial = Object.fromEntries(data.columns.map((column, index) => [column, unpack(row[index])]));
  const blames = [...new Set(trial.found.map(([, blame]) => blame).filter(Boolean))];
  return { ...trial, rank, blame: blames.join(", ") };
});

// A trial's values for each field. A rule and a blame that are both chosen must be those of one finding.
const FIELDS = {
  standing: (trial) => [trial.standing],
  gate: (trial) => [trial.gate],
  result: (trial) => [trial.result],
  rule: (trial) => trial.found.filter(([, blame]) => fits("blame", [blame])).map(([rule]) => rule),
  blame: (trial) => trial.found.filter(([rule]) => fits("rule", [rule])).map(([, blame]) => blame),
  job: (trial) => [trial.job],
  task: (trial) => [trial.task],
  model: (trial) => [trial.model],
  cause: (trial) => [trial.cause],
  decided: (trial) => [trial.decided],
};
const isUniform = (field) => trials.every((trial) => trial[field] === trials[0][field]);
// Links in the lists above the table choose a cause, or the trials with a decision.
const NOT_OFFERED = ["cause", "decided", ...["job", "model"].filter(isUniform)];
const BELOW_THE_NAME = ["job", "beside", "model"].filter((field) => !NOT_OFFERED.includes(field));
const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
const [section, body] = [document.getElementById("trials"), document.querySelector("#trials tbody")];
const [nameFilter, more, clear] = ["#filters input", "#more", "#clear"].map((each) => document.querySelector(each));
const count = (number) => number.toLocaleString("en");
const figure = (value) => (value === null ? "-" : value.toFixed(2));
let state = new URLSearchParams();

function fits(field, values) {
  return !state.get(field) || values.includes(state.get(field));
}

const selects = Object.keys(FIELDS).map((field) => {
  const select = Object.assign(make("select"), { name: field });
  select.addEventListener("change", () => change({ [field]: select.value, rows: "" }));
  nameFilter.parentElement.before(make("label", "", field[0].toUpperCase() + field.slice(1), select));
  return select;
});

// Returns the trials that match the filters. Each choice shows how many trials it would leave, given the other filters.
function filter() {
  const [chosen, wanted] = [[], (state.get("name") ?? "").trim().toLowerCase()];
  const counts = selects.map(() => new Map());
  for (const trial of trials) {
    if (!trial.name.toLowerCase().includes(wanted)) continue;
    const values = selects.map((select) => FIELDS[select.name](trial));
    const misses = selects.filter((select, index) => !fits(select.name, values[index]));
    if (!misses.length) chosen.push(trial);
    selects.forEach((select, index) => {
      if (misses.some((other) => other !== select)) return;
      for (const value of new Set(values[index])) if (value) counts[index].set(value, (counts[index].get(value) ?? 0) + 1);
    });
  }
  selects.forEach((select, index) => offer(select, counts[index]));
  return chosen;
}

function offer(select, counts) {
  const [field, value] = [select.name, state.get(select.name) ?? ""];
  if (value && !counts.has(value)) counts.set(value, 0);
  const choices = [...counts].sort(([a], [b]) => compareText(a, b));
  select.replaceChildren(new Option("any", ""));
  for (const [choice, number] of choices) select.add(new Option(`${choice} (${count(number)})`, choice));
  select.value = value;
  select.parentElement.hidden = !value && NOT_OFFERED.includes(field);
}

function sort(chosen) {
  const order = state.get("sort") ?? "";
  const [key, direction] = [order.replace(/^-/, ""), order.startsWith("-") ? -1 : 1];
  for (const button of section.querySelectorAll("[data-sort]")) {
    const isUsed = button.dataset.sort === key;
    button.parentElement.ariaSort = isUsed ? (direction > 0 ? "ascending" : "descending") : null;
    if (!isUsed) continue;
    const value = (trial) => trial[key === "standing" ? "rank" : key] ?? -1;
    chosen.sort((a, b) => direction * (typeof value(a) === "string" ? compareText(value(a), value(b)) : value(a) - value(b)));
  }
  return chosen;
}

function link(address, className, text) {
  if (!address) return make("span", className, text);
  return Object.assign(make("a", `${className} page`, text), { href: address });
}

function withCode(message) {
  return message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? make("code", "", part) : part));
}

function reason(trial, [kind, name, text, address, rule]) {
  const line = make("div", `reason ${kind}`, link(address, "rule", name), " ", make("span", "", ...withCode(text)));
  if (rule && trial.recorded) {
    const button = Object.assign(make("button", "link", "decide"), { ariaExpanded: false });
    button.addEventListener("click", () => {
      const form = line.querySelector(".decide");
      button.ariaExpanded = !form;
      if (form) form.remove();
      else line.appendChild(decisionForm(`${data.inputs} --trial ${trial.quoted} --rule ${rule}`)).firstChild.focus();
    });
    line.append(" ", button);
  }
  return line;
}

function row(trial) {
  const about = BELOW_THE_NAME.map((field) => trial[field]).filter(Boolean);
  const cells = [
    make("td", "name", link(trial.page, "code", trial.name), make("small", "", about.join(" · "))),
    make("td", "", make("span", `badge ${trial.standing}`, trial.standing)),
    make("td", `tone ${trial.label}`, trial.gate, ...(trial.label === trial.gate ? [] : [make("small", "", trial.label)])),
    make("td", "reward", trial.reward === null ? "" : figure(trial.reward), " ", make("small", "", trial.result)),
    make("td", "number", figure(trial.corrected)),
    make("td", "number", figure(trial.hygiene)),
    make("td", "number", trial.seconds ? seconds(trial.seconds) : "-"),
    make("td", "blame", trial.blame),
    make("td", "wide", ...trial.reasons.map((each) => reason(trial, each)), ...trial.remarks.map((text) => make("div", "remark", ...withCode(text))), make("small", "", trial.notes)),
  ];
  cells.forEach((cell, index) => (cell.dataset.heading = section.querySelector("tr").cells[index].textContent));
  return Object.assign(make("tr", "", ...cells), { trial });
}

function draw() {
  const chosen = sort(filter());
  const shown = chosen.slice(0, Math.max(PAGE, Number(state.get("rows")) || 0));
  body.replaceChildren(...shown.map(row));
  section.querySelector("output").value = `${count(chosen.length)} of ${count(trials.length)}`;
  if (nameFilter.value !== (state.get("name") ?? "")) nameFilter.value = state.get("name") ?? "";
  more.textContent = `Show more (${count(chosen.length - shown.length)} left)`;
  more.hidden = shown.length === chosen.length;
  clear.hidden = ![...Object.keys(FIELDS), "name"].some((field) => state.get(field));
}

function remember(changes) {
  for (const [key, value] of Object.entries(changes)) value ? state.set(key, value) : state.delete(key);
  history.replaceState(null, "", `#${state}`);
}

function change(changes) {
  remember({ ...changes, at: "" });
  draw();
}

function followAddress() {
  state = new URLSearchParams(location.hash.slice(1));
  draw();
  const last = [...body.rows].find((each) => each.trial.name === state.get("at"));
  last?.classList.add("chosen");
  if (last) jumpTo(last.querySelector("a") ?? last);
  else if (location.hash.length > 1) jumpTo(section.querySelector("h2"), "start");
}

// Passes the filters to a run's page in its query string. That page returns them in its link back to the index.
function leave({ target }) {
  const link = target.closest("a.page");
  if (!link) return;
  remember({ at: link.closest("tr")?.trial.name });
  link.search = state;
}

for (const button of section.querySelectorAll("[data-sort]")) {
  const key = button.dataset.sort;
  button.addEventListener("click", () => change({ sort: state.get("sort") === key ? `-${key}` : key }));
}
nameFilter.addEventListener("input", () => change({ name: nameFilter.value, rows: "" }));
more.addEventListener("click", () => {
  const first = body.rows.length;
  change({ rows: first + 5 * PAGE });
  jumpTo(body.rows[first], "nearest");
});
clear.addEventListener("click", () => {
  change(Object.fromEntries([...Object.keys(FIELDS), "name", "rows"].map((field) => [field, ""])));
  selects[0].focus();
});
addEventListener("click", leave);
addEventListener("auxclick", leave);
addEventListener("hashchange", followAddress);
followAddress();
