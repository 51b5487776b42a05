// What a row says, in plain words. Each function returns text, which is never read as markup.
const percent = share => share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : Math.round(100 * share) + "%";
const capital = text => text[0].toUpperCase() + text.slice(1);
const sentence = text => capital(text).replace(/\.?$/, ".");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const sides = ([left, top, right, bottom]) => `${right - left} × ${bottom - top}`;
const {readsMetadata, hasTrustList} = document.body.dataset;
const DECLARED = {
  "generated": "It is generated.",
  "edited": "A generator made or changed part of it.",
  "possibly generated": "It may be generated.",
};
const SOURCES = {
  "C2PA": "Content Credentials (C2PA)",
  "IPTC": "IPTC's digital source type",
  "AIGC label": "China's AIGC label",
  "generator tag": "A generator's tag",
};
const isAltered = row => row.provenance?.intact === false;
const isUnread = found => !found.signed && !!found.problem;
const isFrame = part => !part.region;  // Or a page.
const kindOf = part => part.region ? "panel" : part.page ? "page" : "frame";

function clock(time) {
  if (time < 60) return `${+time.toFixed(2)} s`;
  const [hours, minutes, seconds] = [time / 3600, time / 60 % 60, time % 60].map(Math.floor);
  return [...hours ? [hours] : [], minutes, seconds].map((value, index) => `${value}`.padStart(index && 2, "0")).join(":");
}

// Panels have letters, since the model's views have numbers.
function letterOf(row, part) {
  return String.fromCharCode(65 + row.parts.filter(other => !isFrame(other)).indexOf(part));
}

function nameOf(row, part) {
  if (part.region || part.page) return `${kindOf(part)} ${part.page ?? letterOf(row, part)}`;
  const frames = row.parts.filter(isFrame);  // Some animations give their frames no duration.
  return frames.at(-1).time || !frames[1] ? `frame at ${clock(part.time)}` : `sampled frame ${frames.indexOf(part) + 1}`;
}

// One with too little to judge is uncertain, whatever it scores.
function strongestPart({parts}) {
  const rank = part => 2 * (part.label === "generated") + part.score;
  return parts.reduce((best, part) => rank(part) > rank(best) ? part : best);
}

function decidingPart(row) {
  return row.basis === "part" && row.label !== "real" ? strongestPart(row) : undefined;
}

function partsInBrief(row) {
  const [kind, other] = new Set(row.parts.map(kindOf));
  return `${counted(row.parts.length, other ? "part" : kind)} scored: ${tally(row.parts)}`;
}

function tally(rows) {
  return Object.entries({generated: "generated", uncertain: "uncertain", real: "real", error: "without a score"})
    .map(([label, words]) => [rows.filter(row => row.label === label).length, words])
    .filter(([count]) => count).map(pair => pair.join(" ")).join(", ");
}

function partsVerdictOf(row) {
  const part = decidingPart(row), flagged = row.parts.filter(part => part.label === "generated").length;
  if (!part) return "The main picture has too little to judge, so the other parts decided this verdict.";
  return `${flagged > 1 ? `${flagged} parts` : "One part"} decided this verdict${flagged > 1 ? ", above all" : ":"} ` +
    `${nameOf(row, part).replace(/^frame/, "the frame")}, which scores ${part.score.toFixed(3)}.`;
}

function verdictOf(row) {
  if (row.error) return `This file has no score. ${sentence(row.error)}`;
  if (row.label === "uncertain") return sentence(row.reason);
  if (row.basis === "metadata") return "The file itself declares that it is generated." +
    (row.provenance.signed ? "" : " That declaration is unsigned, and could be forged.");
  return row.label === "generated"
    ? "What was examined resembles generated images. Some real images do too."
    : "No sign of a generator was found in what was examined. That does not prove that it is genuine. " +
      "Local edits, such as an added object or a replaced face, are not looked for.";
}

function scoreOf(row) {
  const whose = !row.parts ? "Score" : row.video ? "The sampled frames together score"
    : row.parts.every(isFrame) ? `The first ${kindOf(row.parts[0])} scores` : "Taken as a single picture, the file scores";
  return `${whose} ${row.score.toFixed(4)}. ` + (row.unjudgeable
    ? "It means little here, because there is too little to judge."
    : `That is ${row.score > 0.5 ? "above" : "not above"} 0.5, the line for flagging an image by its pixels.`);
}

function chanceOf({probability, prior}) {
  return capital(`${percent(probability)} chance of being generated, assuming that ${percent(prior)} of such images are generated.`);
}

function chanceIfRare({probability, prior}) {
  const generated = probability / prior, real = (1 - probability) / (1 - prior);
  return `If only 1 in 100 were generated, the chance would be ${percent(generated / (generated + 99 * real))}.`;
}

function provenanceInBrief(found) {
  if (isUnread(found)) return "It has Content Credentials, which were not read";
  const state = !found.signed ? "unsigned, could be forged" : found.intact === false ? "the signature does not hold"
    : found.trusted ? "trusted signer" : +hasTrustList ? "signed, signer not trusted" : "signed, signer not checked";
  return found.declares && `Declared ${found.declares}${found.by ? ` by ${found.by}` : ""} (${state})`;
}

// Names and values, of which those without a value are not shown.
function provenanceInFull(found) {
  const {declares, by, source, signed, signer, intact, trusted, problem} = found;
  return {
    "Declares": DECLARED[declares] ?? (isUnread(found) ? "Unknown. The credentials were not read."
      : !intact ? "Unknown. The credentials name no generator, but may not belong to this picture."
      : "No generator. That does not clear the image."),
    "Tool named": by,
    "Where": SOURCES[source] ?? source,
    "Signed": isUnread(found) ? "Unknown." : !signed ? "No. Unsigned tags can be forged: anyone can add one to a real photograph."
      : signer ? sentence(`yes, in the name of ${signer}`) : "Yes.",
    "Intact": signed && (intact ? "Yes. The file is as it was signed."
      : intact === false ? "No. The signature does not vouch for this file." : "Unknown. That could not be checked."),
    "Trusted signer": signed && (trusted ? "Yes. The certificate is valid, and was issued under the trust list."
      : +hasTrustList ? "No. The trust list does not vouch for this signature, and anyone can sign under any name."
      : "Not checked. No trust list was given, and anyone can sign under any name."),
    // Without a trust list every signer is unknown.
    "Problem": problem && (+hasTrustList || problem !== "the signer is unknown") && sentence(problem),
  };
}
