// One image in full: its verdict in plain words, the picture, what the model examined, and what the file declares.
const byId = id => document.getElementById(id);
const percent = share => share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : Math.round(100 * share) + "%";
const sentence = text => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
const sides = ([left, top, right, bottom]) => `${right - left} × ${bottom - top}`;
const DECLARED = {
  "generated": "it is generated",
  "edited": "a generator made or changed part of it",
  "possibly generated": "it may be generated",
};
const SOURCES = {
  "C2PA": "Content Credentials (C2PA)",
  "IPTC": "IPTC's digital source type",
  "AIGC label": "China's AIGC label",
  "generator tag": "A generator's tag",
};

// Whatever comes from a file is added as text, never as markup.
function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text}, properties));
}

function verdictOf(row) {
  if (row.error) return `This file has no score. ${sentence(row.error)}`;
  if (row.reason) return sentence(row.reason);
  if (row.basis === "metadata") return "The file itself declares that it is generated." +
    (row.provenance.signed ? "" : " That declaration is unsigned, and could be forged.");
  return row.label === "generated"
    ? "The parts that were examined resemble generated images. Some real images do too."
    : "No sign of a generator was found in the parts that were examined. That does not prove that it is genuine. " +
      "Local edits, such as an added object or a replaced face, are not looked for.";
}

function showNumbers(parent, row) {
  add(parent, "h3", "The pixels");
  add(parent, "p", `Score ${row.score.toFixed(4)}. ` + (row.unjudgeable
    ? "It means little here, because there is too little to judge."
    : `That is ${row.score > 0.5 ? "above" : "not above"} 0.5, the line for flagging an image by its pixels.`));
  if (row.probability === undefined) return;
  const {probability, prior} = row, generated = probability / prior, real = (1 - probability) / (1 - prior);
  add(parent, "p", `The chance that it is generated is ${percent(probability)}, if ${percent(prior)} of images like ` +
    `it are (the prior). If only 1 in 100 were, the chance would be ${percent(generated / (generated + 99 * real))}.`);
}

function showProvenance(parent, found) {
  add(parent, "h3", "What the file says about itself");
  if (!found) {
    add(parent, "p", +document.body.dataset.readsMetadata
      ? "No declaration was found. That means nothing: screenshots, editors and most web sites remove metadata."
      : "Metadata was not read.");
    return;
  }
  const fact = (name, text) => add(add(parent, "p"), "b", name + ": ").after(text);
  fact("Declares", found.declares ? sentence(DECLARED[found.declares]) : "No generator. That does not clear the image.");
  if (found.by) fact("Tool named", found.by);
  fact("Where", SOURCES[found.source] ?? found.source);
  if (found.signed) {
    fact("Signed", found.signer ? `Yes, in the name of ${found.signer}` : "Yes.");
    fact("Intact", found.intact ? "Yes. The file is as it was signed."
      : found.intact === false ? "No. The signature does not vouch for this file." : "That could not be checked.");
    fact("Trusted signer", found.trusted ? "Yes. The certificate is valid, and was issued under the trust list."
      : "No. Nobody on a trust list vouches for this name, and anyone can sign under any name.");
  } else {
    fact("Signed", found.problem ? "No signature could be checked."
      : "No. Unsigned tags can be forged: anyone can add one to a real photograph.");
  }
  if (found.problem) fact("Problem", sentence(found.problem));
}

// Lays an element over a box, in a frame that shows the box `within`. Boxes are left, top, right and bottom.
function place(element, box, [left, top, right, bottom]) {
  const across = length => 100 * length / (right - left) + "%", down = length => 100 * length / (bottom - top) + "%";
  Object.assign(element.style, {
    left: across(box[0] - left), top: down(box[1] - top), width: across(box[2] - box[0]), height: down(box[3] - box[1]),
  });
  return element;
}

function addFrame(parent, [width, height]) {
  const frame = add(parent, "div", "", {className: "frame"});
  frame.style.aspectRatio = width / height;
  return frame;
}

function showPicture(parent, row, picture, size, views) {
  const whole = [0, 0, ...size], frame = addFrame(parent, size);
  frame.style.maxWidth = `min(${Math.max(size[0], 448)}px, ${76 * size[0] / size[1]}vh)`;
  add(frame, "img", "", {src: picture, alt: "The picture"});
  if (row.region) place(add(frame, "i", "", {className: "region"}), row.region, whole);
  views.forEach((view, index) => view.box && add(place(add(frame, "i"), view.box, whole), "b", index + 1));
  add(parent, "p", `${sides(whole)} pixels. ` +
    (row.region ? `Only the picture inside the dashed line (${sides(row.region)}) was scored, not what surrounds it. ` : "") +
    (views[0].box ? "Yellow boxes mark what the model examined. It saw nothing outside them." : ""), {className: "note"});
}

function showViews(parent, picture, size, views) {
  add(parent, "h3", "What the model examined");
  const grid = add(parent, "div", "", {className: "views"});
  views.forEach((view, index) => {
    if (!view.picture && !view.box) return;
    const figure = add(grid, "figure"), frame = addFrame(figure, view.size), input = view.size.join(" × ");
    const image = add(frame, "img", "", {src: view.picture ?? picture, alt: `View ${index + 1}`});
    if (!view.picture) place(image, [0, 0, ...size], view.box);
    add(figure, "figcaption", !view.box ? `The model's input, ${input} pixels.` : `Box ${index + 1}: ${sides(view.box)} ` +
      (sides(view.box) === input ? "pixels, at the image's own resolution." : `pixels, fitted to ${input}.`));
  });
}

function showDetails(parent, row, pictures) {
  parent.replaceChildren();
  const details = add(parent, "div", "", {className: `details ${row.label ?? "error"}`});
  const [verdict, left, facts] = ["verdict", "pictures", "facts"].map(className => add(details, "div", "", {className}));
  add(verdict, "h2", sentence(row.label ?? "error").slice(0, -1));
  add(verdict, "p", row.path, {className: "path"});
  add(verdict, "p", verdictOf(row));
  if (row.error) return details.style.display = "block";
  if (pictures) {
    const {picture, size, views: stack} = pictures;
    // A small image fills its stack by repeating a view.
    const views = stack.filter(view => !view.box || view === stack.find(other => `${other.box}` === `${view.box}`));
    showPicture(add(left, "div", "", {className: "whole"}), row, picture, size, views);
    showViews(add(left, "div", "", {className: "examined"}), picture, size, views);
  }
  showNumbers(facts, row);
  showProvenance(facts, row.provenance);
}
