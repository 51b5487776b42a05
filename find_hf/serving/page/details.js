// One file in full: its verdict, the picture, its parts, what the model examined, and what the file declares.
const byId = id => document.getElementById(id);

// Whatever comes from a file is added as text, never as markup.
function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text}, properties));
}

function addWarning(parent, row) {
  if (isAltered(row)) add(parent, "mark", "Altered after signing");
}

// Lays an element over a box, in a frame that shows the box `within`. Boxes are left, top, right and bottom.
function place(element, box, [left, top, right, bottom]) {
  const across = length => 100 * length / (right - left) + "%", down = length => 100 * length / (bottom - top) + "%";
  Object.assign(element.style, {
    left: across(box[0] - left), top: down(box[1] - top), width: across(box[2] - box[0]), height: down(box[3] - box[1]),
  });
  return element;
}

// With a `name`, it is a button that shows the picture large.
function addFrame(parent, {picture, size}, name = "") {
  const frame = add(parent, name ? "button" : "div", "", {className: "frame"});
  frame.style.setProperty("--ratio", size[0] / size[1]);
  frame.style.setProperty("--width", size[0] + "px");
  add(frame, "img", "", {src: picture, alt: name, decoding: "async"});
  if (name) Object.assign(frame, {title: "Enlarge", onclick: () => enlarge({picture, size}, name)});
  return frame;
}

function enlarge(drawn, name) {
  const large = byId("large"), well = large.lastElementChild;
  byId("large-name").textContent = name;
  well.replaceChildren();
  const frame = addFrame(well, drawn);
  frame.onclick = ({offsetX, offsetY}) => {
    frame.classList.toggle("zoomed");
    well.scrollTo(3 * offsetX - well.clientWidth / 2, 3 * offsetY - well.clientHeight / 2);
  };
  large.showModal();
}

// The frame that stands for a file, if the first does not. A video's first is often black.
function keyFrame(row) {
  const part = row.video ? strongestPart(row) : decidingPart(row);
  return part && isFrame(part) ? part : undefined;
}

function addMainPicture(parent, row, pictures, name) {
  if (keyFrame(row)) return addFrame(parent, pictures.parts[row.parts.indexOf(keyFrame(row))], name);
  const frame = addFrame(parent, pictures, name);
  for (const part of row.parts ?? []) if (part.region) {
    const outline = place(add(frame, "i", "", {className: `panel ${part.label}`}), part.region, [0, 0, ...pictures.size]);
    add(outline, "b", `${letterOf(row, part)}: ${part.label}`);
  }
  return frame;
}

function showPicture(parent, row, pictures, views) {
  const whole = [0, 0, ...pictures.size], key = keyFrame(row), first = row.parts?.find(isFrame);
  const name = key ? capital(nameOf(row, key)) : first ? `The first ${kindOf(first)}` : "The picture";
  const frame = addMainPicture(parent, row, pictures, name);
  const hasPanels = frame.querySelector("i"), region = !hasPanels && !key && row.region;
  if (region) place(add(frame, "i", "", {className: "region"}), region, whole);
  views.forEach((view, index) => view.box && add(place(add(frame, "i", "", {className: "view"}), view.box, whole), "b", index + 1));
  if (frame.querySelector("i")) {
    const marks = document.body.classList, label = add(add(parent, "p"), "label", " Show boxes and dimming");
    label.prepend(add(label, "input", "", {type: "checkbox", checked: !marks.contains("plain"), onchange: () => marks.toggle("plain")}));
  }
  const notes = [
    key ? `${name}, which scores highest.` : `${name} has ${sides(whole)} pixels.`,
    hasPanels && "Each panel with a letter was scored by itself.",
    region && `Only the picture inside the dashed line (${sides(region)}) was scored, not what surrounds it.`,
    views[0]?.box && "Yellow boxes mark what the model examined" +
      (row.parts ? " for the file's own score." : ". It saw nothing outside them."),
    row.parts && "The model examines views of each part, which may leave out its edges.",
    "Click to enlarge.",
  ];
  add(parent, "p", notes.filter(Boolean).join(" "), {className: "note"});
}

function showViews(parent, {picture, size}, views) {
  add(parent, "h3", "What the model examined");
  const grid = add(parent, "div", "", {className: "views"});
  views.forEach((view, index) => {
    if (!view.picture && !view.box) return;
    const figure = add(grid, "figure"), input = view.size.join(" × ");
    if (view.picture) addFrame(figure, view, `View ${index + 1}`);
    else place(addFrame(figure, {picture, size: view.size}).firstChild, [0, 0, ...size], view.box);
    add(figure, "figcaption", !view.box ? `The model's input, ${input} pixels.` : `Box ${index + 1}: ${sides(view.box)} ` +
      (sides(view.box) === input ? "pixels, at the image's own resolution." : `pixels, fitted to ${input}.`));
  });
}

function showParts(parent, row, drawn = []) {
  add(parent, "h3", partsInBrief(row));
  const strip = add(parent, "div", "", {className: "strip"}), deciding = decidingPart(row);
  row.parts.forEach((part, index) => {
    const figure = add(strip, "figure", "", {className: part.label}), name = capital(nameOf(row, part));
    if (drawn[index]) addFrame(add(figure, "div", "", {className: "well"}), drawn[index], name);
    const caption = add(figure, "figcaption");
    add(caption, "div", name);
    add(caption, "strong", part.label).after(` · ${part.score.toFixed(3)}`);
    if (part === deciding) add(add(caption, "div"), "mark", "Strongest evidence");
  });
  if (row.parts.some(isFrame)) add(parent, "p", "Any others were not checked.", {className: "note"});
}

function showFacts(parent, row) {
  add(parent, "h3", "The pixels");
  add(parent, "p", scoreOf(row));
  if (row.prior) add(parent, "p", `${chanceOf(row)} ${chanceIfRare(row)}`);
  add(parent, "h3", "What the file says about itself");
  if (!row.provenance) return add(parent, "p", !+readsMetadata ? "Metadata was not read."
    : "No declaration was found. That means nothing: screenshots, editors and most web sites remove metadata.");
  for (const [name, text] of Object.entries(provenanceInFull(row.provenance))) if (text) add(add(parent, "p"), "b", name + ": ").after(text);
}

function showDetails(parent, row, pictures) {
  parent.replaceChildren();
  const details = add(parent, "div", "", {className: `details ${row.label}`});
  const [verdict, left, facts] = ["verdict", "pictures", "facts"].map(className => add(details, "div", "", {className}));
  addWarning(add(verdict, "h2", capital(row.label) + " "), row);
  add(verdict, "p", row.path, {className: "path"});
  if (row.basis === "part") add(add(verdict, "p"), "b", partsVerdictOf(row));
  add(verdict, "p", verdictOf(row));
  if (row.reason && row.label !== "uncertain") add(verdict, "p", sentence(row.reason));  // It was not read to its end.
  if (row.error) return;
  const section = className => add(left, "div", "", {className});
  // A small image fills its stack by repeating a view.
  const isFirst = (view, index, all) => !view.box || index === all.findIndex(other => `${other.box}` === `${view.box}`);
  // The views are the main picture's, and would mislead where other parts decide.
  const views = !pictures || row.video || row.basis === "part" ? [] : pictures.views.filter(isFirst);
  if (pictures) showPicture(section("whole"), row, pictures, views);
  if (views.length) showViews(section("examined"), pictures, views);
  if (row.parts) showParts(section("parts"), row, pictures?.parts);
  if (row.parts?.some(isFrame)) left.prepend(left.lastChild);
  showFacts(facts, row);
}

// A slight drag of a picture or a link would swallow the click, and count as a dropped file.
addEventListener("dragstart", event => event.preventDefault());
