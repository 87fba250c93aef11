// The box to write in, and keeping the newest message in view.
"use strict";

const composer = document.getElementById("composer");
const { text: box, attached: picker } = composer.elements;
const scroller = document.querySelector(".scroller");
const hasKeyboard = matchMedia("(hover: hover)").matches;
let written = "";

function fit() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

function setFiles(files) {
  if (!picker) return; // The hub's channels take no files.
  const chosen = new DataTransfer();
  for (const file of files) chosen.items.add(file);
  picker.files = chosen.files;
  picker.kept = files;
  document.getElementById("attached").replaceChildren(...files.map((file) => {
    const chip = Object.assign(document.createElement("button"), { type: "button", className: "small" });
    chip.textContent = `${file.name} ×`;
    chip.ariaLabel = `Remove ${file.name}`;
    chip.onclick = () => setFiles(files.filter((other) => other !== file));
    return chip;
  }));
}

const addFiles = (files) => setFiles([...(picker?.kept ?? []), ...files]);

picker?.addEventListener("change", () => addFiles(picker.files));
box.addEventListener("input", fit);
box.addEventListener("paste", ({ clipboardData }) => addFiles(clipboardData.files));
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
  event.preventDefault();
  if (box.value.trim() || picker?.files.length) composer.requestSubmit(composer.querySelector(".primary"));
});

for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    composer.classList.toggle("dropping", name === "dragover");
    if (name === "drop") addFiles(event.dataTransfer.files);
  });
}

for (const idea of document.querySelectorAll("[data-idea]")) {
  idea.addEventListener("click", () => {
    box.value = idea.textContent;
    box.focus();
  });
}

let following = true;
const follow = () => following && scroller.scrollTo(0, scroller.scrollHeight);

composer.addEventListener("submit", () => (written = box.value));
composer.addEventListener("sent", () => {
  box.value = box.value.replace(written, ""); // What was typed since then stays.
  setFiles([]);
  fit();
  following = true;
});

if (document.getElementById("messages")) {
  let top = 0;
  scroller.addEventListener("scroll", () => {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    following = isAtEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  const watcher = new ResizeObserver(follow);
  watcher.observe(scroller);
  watcher.observe(document.getElementById("messages"));
}
if (hasKeyboard) box.focus();
