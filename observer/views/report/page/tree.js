// The tree of commands and their processes. Only the rows that are unfolded exist, and long lists come a page at a time.

const PAGE = 200;
const MAX_INDENT = 24;

const root = { children: [], open: true, shown: PAGE, depth: -1 };
const processes = new Map(); // A command or a phase is held as a process with no pid.
const lineage = [];
for (const [number, depth, pid, start, end, command, result, failed, cpu] of data.tree) {
  const parent = lineage[depth - 1] ?? root;
  const process = { number, depth, pid, cpu, failed, parent, span: [start, end], children: [], shown: PAGE };
  Object.assign(process, { label: data.texts[command], detail: data.texts[result], open: false });
  parent.children.push(process);
  processes.set(number, (lineage[depth] = process));
}

const treeBody = document.querySelector("#processes tbody");
const treeFilter = document.querySelector("#processes input");
let chosen = null;

function processRow(process, indented) {
  const row = treeBody.insertRow();
  const name = row.insertCell();
  name.className = process.pid === null ? "code wide branch" : "code wide";
  name.style.paddingLeft = `${24 + (innerWidth < 720 ? 6 : 16) * (indented ? Math.min(process.depth, MAX_INDENT) : 0)}px`;
  if (indented && process.children.length) {
    const twisty = name.appendChild(document.createElement("button"));
    twisty.className = "twisty";
    twisty.textContent = process.open ? "▾" : "▸";
    twisty.ariaLabel = "Its processes";
    twisty.setAttribute("aria-expanded", process.open);
    twisty.addEventListener("click", () => {
      const index = row.sectionRowIndex;
      process.open = !process.open;
      drawTree();
      treeBody.rows[index].querySelector("button").focus();
    });
  }
  name.append(longText(process.label));
  const [start, end] = process.span;
  for (const text of [process.pid, seconds(start), seconds(end - start), seconds(process.cpu)]) {
    Object.assign(row.insertCell(), { className: "number", textContent: text });
  }
  Object.assign(row.insertCell(), { className: process.failed ? "failed" : "quiet", textContent: process.detail });
  if (process.severity) row.classList.add("flagged", process.severity);
  row.classList.toggle("chosen", process === chosen);
}

function moreRow(owner, count) {
  const button = treeBody.insertRow().insertCell().appendChild(document.createElement("button"));
  button.textContent = `${count.toLocaleString("en")} more`;
  button.addEventListener("click", () => {
    const index = button.closest("tr").sectionRowIndex;
    owner.shown += 5 * PAGE;
    drawTree();
    jumpTo(treeBody.rows[index], "nearest");
  });
}

function drawTree() {
  treeBody.replaceChildren();
  const wanted = treeFilter.value.toLowerCase();
  const matches = (process) => `${process.label} ${process.pid ?? ""} ${process.detail}`.toLowerCase().includes(wanted);
  const pending = [];
  const unfold = (owner, children) => {
    const visible = children.filter((child, index) => index < owner.shown || child.pinned);
    if (visible.length < children.length) pending.push({ owner, hidden: children.length - visible.length });
    for (const child of visible.reverse()) pending.push(child);
  };
  unfold(root, wanted ? [...processes.values()].filter(matches) : root.children);
  while (pending.length) {
    const next = pending.pop();
    if (next.owner) moreRow(next.owner, next.hidden);
    else processRow(next, !wanted);
    if (next.open && !wanted) unfold(next, next.children);
  }
}

function unfoldTo(process) {
  for (let each = process; each !== root; each = each.parent) each.pinned = each.parent.open = true;
}

function showProcess(process) {
  unfoldTo((chosen = process));
  treeFilter.value = "";
  drawTree();
  jumpTo(treeBody.querySelector(".chosen"));
}

// Findings come worst first.
for (const finding of data.findings) {
  for (const process of [processes.get(finding.command), processes.get(finding.process)]) {
    if (!process || finding.kind === "note") continue;
    process.severity ??= finding.kind;
    unfoldTo(process);
  }
}
if (root.children.length === 1) root.children[0].open = true;
treeFilter.addEventListener("input", drawTree);
for (const button of document.querySelectorAll("[data-row]")) {
  button.addEventListener("click", () => showProcess(processes.get(Number(button.dataset.row))));
}
drawTree();
