// Links to findings, and the way back to the index.

function showFinding(anchor) {
  const card = document.getElementById(anchor);
  if (!card?.matches(".finding")) return;
  card.closest("#rest")?.setAttribute("open", "");
  card.open = true;
  for (const each of document.querySelectorAll(".finding")) each.classList.toggle("linked", each === card);
  history.replaceState(null, "", `#${encodeURIComponent(anchor)}`);
  jumpTo(card.querySelector("summary"), "nearest");
  // The verdict stays in sight above a finding that fits on the first screen.
  if (card.getBoundingClientRect().top + scrollY < innerHeight * 0.7) scrollTo(0, 0);
  else card.scrollIntoView();
}

function followAddress() {
  const anchors = data.findings.map((finding) => finding.anchor);
  showFinding(anchors.find((anchor) => [anchor, encodeURIComponent(anchor)].includes(location.hash.slice(1))));
}

for (const place of document.querySelectorAll("[data-subject]")) place.append(decisionForm(place.dataset.subject));
for (const link of document.querySelectorAll(".permalink")) {
  link.addEventListener("click", () => showFinding(link.closest(".finding").id));
}
// The index passes its filters in this page's query string, so the links pass them on.
for (const link of document.querySelectorAll("nav a")) link[link.id === "back" ? "hash" : "search"] = location.search.slice(1);
addEventListener("hashchange", followAddress);
addEventListener("load", () => requestAnimationFrame(followAddress));
