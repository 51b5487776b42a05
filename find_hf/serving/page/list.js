// The list of cards. Filters, page and open image all live in the address, so they survive Back and a reload.
const PAGE = 100, FIELDS = ["label", "order", "search"];
const main = document.querySelector("main"), dialog = byId("dialog"), pagers = document.querySelectorAll(".pager");
const FILTERS = {
  generated: ["Generated", card => card.label === "generated"],
  real: ["Real", card => card.label === "real"],
  unsettled: ["Uncertain or error", card => card.label === "uncertain" || card.error],
  uncertain: ["Uncertain", card => card.label === "uncertain"],
  error: ["Error", card => card.error],
  declared: ["Declares a generator", card => card.provenance?.declares],
  altered: ["Altered after signing", isAltered],
  part: ["Decided by a part", card => card.basis === "part"],
};
const names = new Intl.Collator(undefined, {numeric: true});
const byScore = sign => (a, b) => a.unjudgeable - b.unjudgeable || sign * ((decidingPart(a) ?? a).score - (decidingPart(b) ?? b).score);
const scoredFirst = compare => (a, b) => !!a.error - !!b.error || compare(a, b) || 0;
const ORDERS = {down: scoredFirst(byScore(-1)), up: scoredFirst(byScore(1)), name: (a, b) => names.compare(a.path, b.path)};
const cards = [], toCard = (row, id) => ({id, label: "error", ...row});
let found = [], page = 0, open, listed;

// One spelling for all the ways in which a name is stored, printed and pasted.
function fold(text) {
  return text.replace(/\\(x[0-9a-f]{2}|u[0-9a-f]{4})/g, (_, code) => String.fromCharCode(parseInt(code.slice(1), 16)))
    .normalize("NFKD").replace(/[\u0300-\u036f\p{Default_Ignorable_Code_Point}]/gu, "").toUpperCase()
    .replace(/\\([ ()'&])/g, "$1").replaceAll("\\", "/").replace(/\s+/g, " ").trim().replace(/^(\.\.?\/)+/, "");
}

function search(text) {
  text = text.trim().replace(/^(["'])(.*)\1$/, "$2");
  if (text.startsWith("file://")) text = new URLSearchParams("q=" + text.slice(7).replace(/[+&]/g, encodeURIComponent)).get("q");
  const parts = fold(text).split("/"), wanted = parts.join("/");
  let matches = cards.filter(card => !wanted || (card.key ??= fold(card.path)).includes(wanted));
  // A full path, where the report has relative ones: drop folders from its front until the rest begins a path.
  for (let start = 1; !matches.length && parts[start]; start++) {
    const rest = parts.slice(start).join("/");
    matches = cards.filter(card => card.key.startsWith(rest));
  }
  return matches;
}

// In a report, undefined until the browser has read that far, which in a large one takes a few seconds.
function picturesOf(card) {
  const element = byId(`pictures-${card.id}`);
  return element?.nextSibling ? JSON.parse(element.textContent) : card.pictures;
}

function fillThumbnails() {
  for (const well of main.querySelectorAll(".well:empty")) {
    const {card} = well.closest("article"), pictures = picturesOf(card);
    if (pictures) addMainPicture(well, card, pictures);
  }
}

function createCard(card) {
  const article = add(main, "article", "", {className: card.label, card}), part = decidingPart(card);
  const link = add(article, "a", "", {id: `card-${card.id}`});
  if (!card.error) add(link, "div", "", {className: "well"});
  add(add(link, "p"), "strong", card.label).after(card.basis === "metadata" ? " by metadata" : "",
    part ? ` · ${nameOf(card, part)} scores\u00a0${part.score.toFixed(3)}` : card.error || card.unjudgeable ? "" : ` · score\u00a0${card.score.toFixed(3)}`);
  addWarning(link, card);
  const notes = [
    card.error ?? card.reason,
    card.parts ? partsInBrief(card) : card.region && "Only the picture inside it was scored",
    card.prior && chanceOf(card),
    card.provenance && provenanceInBrief(card.provenance),
  ];
  for (const note of notes.filter(Boolean)) add(link, "p", sentence(note), {className: "note"});
  add(article, "p", card.path, {className: "path"});
  article.onclick = event => {
    if (event.ctrlKey || event.metaKey || (!link.contains(event.target) && !getSelection().isCollapsed)) return;
    event.preventDefault();
    go({open: card.id}, "pushState", "opened");
  };
  return article;
}

function address(changes) {
  const state = {...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes};
  return "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value !== ""));
}

function go(changes, how = "pushState", mark = null) {
  history[how](mark, "", address(changes));
  show();
}

// Cards that stay are left in place, so that a new result takes neither the focus nor a click away.
function showList(state) {
  for (const id of FIELDS) if (byId(id).value !== (state.get(id) ?? "")) byId(id).value = state.get(id) ?? "";
  found = search(byId("search").value).filter(FILTERS[byId("label").value]?.[1] ?? Boolean);
  found.sort(ORDERS[byId("order").value] ?? (() => 0));
  page = Math.max(Math.min((parseInt(state.get("page")) || 1) - 1, Math.ceil(found.length / PAGE) - 1), 0);
  const first = page * PAGE, last = Math.min(first + PAGE, found.length), shown = found.slice(first, last);
  for (const article of [...main.children]) if (!shown.includes(article.card)) article.remove();
  shown.forEach((card, index) => {
    const article = byId(`card-${card.id}`)?.parentElement ?? createCard(card);
    article.firstChild.href = address({open: card.id});
    if (main.children[index] !== article) main.children[index].before(article);
  });
  fillThumbnails();
  for (const {children: [previous, next, position]} of pagers) {
    position.textContent = found.length ? `${first + 1} to ${last} of ${found.length}` : "No image matches";
    // Not `disabled`, which would take the keyboard's focus away.
    previous.ariaDisabled = !page;
    next.ariaDisabled = last >= found.length;
  }
  byId("pager-below").hidden = found.length <= PAGE;
}

function show() {
  const state = new URLSearchParams(location.hash.slice(1)), list = address({open: ""}), last = open;
  showList(state);
  if (list !== listed) scrollTo(0, Math.min(scrollY, byId("list").offsetTop));
  listed = list;
  open = found.find(card => `${card.id}` === state.get("open"));
  if (open !== last) byId("large").close();
  if (open) showOpen(open !== last);
  else if (last) returnTo(last);
}

function showOpen(isNew) {
  const index = found.indexOf(open), hadFocus = byId("details").contains(document.activeElement);
  byId("place").textContent = `${index + 1} of ${found.length}`;
  byId("before").ariaDisabled = !index;
  byId("after").ariaDisabled = index === found.length - 1;
  if (!isNew && byId("details").querySelector("img")) return;
  showDetails(byId("details"), open, picturesOf(open));
  if (!dialog.open) dialog.showModal();
  if (hadFocus) byId("close").focus();
  dialog.scrollTop = 0;
}

// The arrows may have led far from the card that was opened, even to another page.
function returnTo(card) {
  dialog.close();
  const wanted = Math.floor(found.indexOf(card) / PAGE);
  if (wanted >= 0 && wanted !== page) go({page: wanted + 1}, "replaceState");
  // After Back, the browser first restores the place that it remembers.
  setTimeout(() => open || byId(`card-${card.id}`)?.focus());
}

function step(by) {
  const card = found[found.indexOf(open) + by];
  if (card) go({open: card.id}, "replaceState", history.state);
}

// To call whenever `cards` has grown.
function showCards() {
  for (const option of byId("label").options) {
    const [name, test] = FILTERS[option.value] ?? ["All files", Boolean];
    option.textContent = `${name} (${cards.filter(test).length})`;
  }
  byId("summary").textContent = cards.length ? `${counted(cards.length, "file")}: ${tally(cards)}.` : "";
  show();
}

for (const value in FILTERS) add(byId("label"), "option", "", {value});
for (const id of ["label", "order"]) byId(id).onchange = () => go({[id]: byId(id).value, page: ""});
// A search is one step in the history, however many keys it takes.
byId("search").oninput = () =>
  go({search: byId("search").value, page: ""}, history.state === "typed" ? "replaceState" : "pushState", "typed");
for (const pager of pagers) [-1, 1].forEach((by, index) => pager.children[index].onclick = event => {
  if (event.target.ariaDisabled === "true") return;
  go({page: page + by + 1});
  pagers[0].children[index].focus({preventScroll: true});
});
byId("before").onclick = () => step(-1);
byId("after").onclick = () => step(1);
byId("close").onclick = () => dialog.close();
dialog.onkeydown = event => {
  if (/^Arrow(Left|Right)$/.test(event.key) && !event.altKey && !event.metaKey) step(event.key === "ArrowLeft" ? -1 : 1);
};
dialog.onclose = () => open && !dialog.open && (history.state === "opened" ? history.back() : go({open: ""}, "replaceState"));
onpopstate = show;
