// Sends the files that are offered, one at a time, and adds a card for each.
const TRIES = 10, waiting = [];
window.token ??= "";  // The page that asks for it first leaves it there.

function say(text, className = "") {
  Object.assign(byId("status"), {textContent: text, className});
}

function askForToken() {
  say(token ? "The server refused that token. Try again." : "This server needs its access token. The page forgets it when you leave.");
  dialog.close();
  byId("login").hidden = false;
  byId("typed").focus();
  return new Promise(resolve => byId("login").onsubmit = event => {
    event.preventDefault();
    resolve(byId("typed").value.trim());
    byId("login").reset();
    byId("login").hidden = true;
  });
}

async function ask(file, progress) {
  if (file.size > MAX_BYTES) return {error: TOO_LARGE};
  for (let tries = 0; ;) {
    say(`Examining ${file.name}${progress}…`);
    const headers = {"Content-Type": "application/octet-stream", ...token && {Authorization: `Bearer ${token}`}};
    const answer = await fetch("detect?pictures=true", {method: "POST", headers, body: file}).catch(() => null);
    if (!answer) return {error: "it could not be sent, as a folder cannot, or the server gave no answer"};
    const row = await answer.json().catch(() => null);
    if (answer.status === 401) {
      token = await askForToken();
    } else if (answer.status === 503 && ++tries < TRIES) {
      const asked = parseInt(answer.headers.get("Retry-After")), seconds = asked >= 0 ? asked : 5;
      say(`The server is busy. Trying again in ${counted(seconds, "second")}${progress}…`);
      await new Promise(resolve => setTimeout(resolve, 1000 * seconds));
    } else {
      return row?.label ? row : {error: `${row?.error ?? `the server answered with status ${answer.status}`}`};
    }
  }
}

// Files that come while others wait join their batch.
async function check(files) {
  if (!files.length) return say("That is no file. Addresses are not fetched: save the image, then drop it here.", "error");
  if (waiting.push(...files) > files.length) return;
  const batch = [];
  byId("result").replaceChildren();  // It would pass for the new file's. Its card stays.
  byId("list").hidden = !cards.length;
  for (const file of waiting) {
    const row = await ask(file, waiting.length > 1 ? ` (${batch.length + 1} of ${waiting.length})` : "");
    const card = toCard({...row, path: file.name}, cards.length);
    cards.splice(batch.length, 0, card);
    if (batch.push(card) === 1) history.replaceState(null, "", "#");  // No filter or open image may hide it.
    if (waiting.length === 1) showDetails(byId("result"), card, card.pictures);
    byId("list").hidden = cards.length === 1 && waiting.length === 1;
    showCards();
  }
  waiting.length = 0;
  const [{path, label, error}] = batch;
  if (batch.length > 1) say(`${counted(batch.length, "file")}: ${tally(batch)}. Click one to see why.`);
  else say(error ? `${path} could not be checked. ${sentence(error)}` : `${path}: ${label}.`, label);
}

byId("list").hidden = true;
byId("file").onchange = event => {
  if (event.target.files.length) check([...event.target.files]);
  event.target.value = "";
};
document.addEventListener("paste", ({target, clipboardData: {files}}) => {
  if (files.length || !target.matches("#typed, #search")) check([...files]);
});
for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, event => {
  event.preventDefault();
  document.body.classList.toggle("dragging", type === "dragover");
  if (type === "drop") check([...event.dataTransfer.files]);
});
