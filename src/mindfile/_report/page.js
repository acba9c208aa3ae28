// The page reads without this script. It adds the search box and the buttons that copy a command.

document.body.classList.add("scripted");

document.addEventListener("click", async (event) => {
  const button = event.target.closest(".command button");
  if (!button) return;
  const code = button.nextElementSibling;
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    isCopied = false;
  }
  // The command is shown too, so that it can be read, or copied by hand if the browser refused.
  button.parentElement.classList.add("shown");
  if (!isCopied) getSelection().selectAllChildren(code);
  document.getElementById("copied").textContent = isCopied ? "Copied." : "Selected. Copy it now.";
  button.dataset.state = isCopied ? "copied" : "selected";
});
document.addEventListener("focusout", (event) => delete event.target.dataset?.state);

// The search shows the items that have every word, and hides the groups that have none.
const MOST_SHOWN = 300; // Laying out thousands of items would make typing stutter.
const SAME = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ" };
const search = document.getElementById("search");
const groups = [...document.querySelectorAll("details, section, .notes")];
const wasOpen = new Map(groups.map((group) => [group, group.open]));
let items;

// Returns a text without its case, its accents and the shape of its quotation marks and dashes.
function plain(text) {
  return text
    .replace(/[‘’ʼ´`]/g, "'")
    .replace(/[“”„«»]/g, '"')
    .replace(/[‐-—]/g, "-")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[ßæœøłđıς]/g, (letter) => SAME[letter]);
}

// Returns the text nodes that a search looks at. Commands and remarks on them are not among those.
function textsIn(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const found = [];
  while (walker.nextNode()) {
    const isSkipped = walker.currentNode.parentElement.closest(".command, .count, .aside");
    if (!isSkipped) found.push(walker.currentNode);
  }
  return found;
}

// An item is also found by the name of its file and by the headings that it stands under.
function wordsOf(item) {
  return plain([item.dataset.under ?? "", ...textsIn(item).map((node) => node.data)].join(" "));
}

function mark(node, wanted) {
  // Folding changes lengths ("ß" becomes "ss"), so note where each folded letter came from.
  let folded = "";
  let at = 0;
  const places = [];
  for (const letter of node.data) {
    const form = plain(letter);
    folded += form;
    for (let count = 0; count < form.length; count++) places.push([at, at + letter.length]);
    at += letter.length;
  }
  const words = wanted.map((word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  const matches = [...folded.matchAll(new RegExp(words.join("|"), "g"))];
  for (const match of matches.reverse()) {
    const range = new Range();
    range.setStart(node, Math.min(places[match.index][0], node.length));
    range.setEnd(node, Math.min(places[match.index + match[0].length - 1][1], node.length));
    if (!range.collapsed) range.surroundContents(document.createElement("mark"));
  }
}

search.addEventListener("input", () => {
  for (const old of document.querySelectorAll("mark")) {
    const parent = old.parentNode;
    old.replaceWith(old.textContent);
    parent.normalize();
  }
  items ??= [...document.querySelectorAll(".item")].map((item) => [item, wordsOf(item)]);
  const wanted = plain(search.value).split(/\s+/).filter(Boolean);
  const isSearching = wanted.length > 0;
  const shown = new Set();
  let count = 0;
  for (const [item, words] of items) {
    const isFound = isSearching && wanted.every((word) => words.includes(word));
    if (isFound) count += 1;
    item.hidden = isSearching && !(isFound && count <= MOST_SHOWN);
    if (isFound && !item.hidden) {
      for (const node of textsIn(item)) mark(node, wanted);
      for (let above = item; above; above = above.parentElement) shown.add(above);
    }
  }
  for (const group of groups) {
    group.hidden = isSearching && !shown.has(group);
    group.open = isSearching ? shown.has(group) : wasOpen.get(group);
  }
  // The name of a file and a heading stay in sight above the items that were found under them.
  for (const title of document.querySelectorAll("details details > summary, .heading")) {
    if (shown.has(title.parentElement)) for (const node of textsIn(title)) mark(node, wanted);
  }
  document.body.classList.toggle("searching", isSearching);
  const more = count > MOST_SHOWN ? `, of which the first ${MOST_SHOWN} are shown` : "";
  document.getElementById("found").textContent = isSearching ? `${count} found${more}.` : "";
});
