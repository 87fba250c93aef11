// What every page has: forms that keep their input, live regions, local times and the theme.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function toast(text) {
  const box = document.getElementById("toast");
  if (text) box.replaceChildren(Object.assign(document.createElement("p"), { textContent: text }));
  const shown = box.firstChild;
  setTimeout(() => shown?.remove(), 5000);
}

// Times

function wording(moment, style) {
  const minutes = Math.round((moment - Date.now()) / 60000);
  const isToday = moment.toDateString() === new Date().toDateString();
  if (style === "ago" && Math.abs(minutes) < 7 * 1440) {
    if (!minutes) return "just now";
    const [size, unit] = [[1440, "day"], [60, "hour"], [1, "minute"]].find(
      ([size]) => Math.abs(minutes) >= size);
    return new Intl.RelativeTimeFormat("en").format(Math.round(minutes / size), unit);
  }
  const dateStyle = style === "clock" && isToday ? undefined : "medium";
  return moment.toLocaleString([], { dateStyle, timeStyle: style === "ago" ? undefined : "short" });
}

function localise(root) {
  for (const time of all("time[data-style]", root)) {
    const moment = new Date(time.dateTime);
    time.textContent = wording(moment, time.dataset.style);
    time.title = moment.toLocaleString();
  }
}

// Live regions: <div id="…" data-live="topic"> is fetched again when its topic has news, and
// every data-every seconds. It comes from data-src, or else from this page's address.

// Changes only what differs, so that the focus, a selection and what was typed all stay.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (!old.attributes) return void (old.nodeValue = fresh.nodeValue);
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, at) => {
    const here = old.childNodes[at];
    const same = child.id ? [...old.children].find(({ id }) => id === child.id) : !here?.id && here;
    if (same !== here) old.insertBefore(same || child, here ?? null);
    if (same) morph(same, child);
    else if (!child.parentNode?.isSameNode(old)) old.append(child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

const sourceOf = (region) => region.dataset.src || location.href;
const fetching = new Map(); // By address: whether more news has come meanwhile.

async function refresh(source) {
  if (fetching.has(source)) return void fetching.set(source, true);
  do {
    fetching.set(source, false);
    const began = performance.now();
    const response = await fetch(source, { headers: { "X-Live": "1" } }).catch(() => null);
    if ([401, 403, 404].includes(response?.status)) return location.reload();
    const html = response?.ok && (await response.text().catch(() => ""));
    if (html) show(source, new DOMParser().parseFromString(html, "text/html"));
    // However busy the server is, a page that only watches leaves it most of its time.
    await new Promise((wake) => setTimeout(wake, 40 + 3 * Math.min(performance.now() - began, 1000)));
  } while (fetching.get(source));
  fetching.delete(source);
}

function show(source, page) {
  localise(page);
  for (const region of all("[data-live]")) {
    const fresh = sourceOf(region) === source && page.getElementById(region.id);
    if (fresh) morph(region, fresh);
  }
}

function refreshAll(topic) {
  const regions = all(topic ? `[data-live~="${CSS.escape(topic)}"]` : "[data-live]");
  new Set(regions.map(sourceOf)).forEach(refresh);
}

let events;

// A hidden tab lets go, since a browser allows a site only six connections.
function listen() {
  events?.close();
  const topics = new Set(all("[data-live]").flatMap((r) => r.dataset.live.split(" ")));
  topics.delete("");
  if (document.hidden || !topics.size) return;
  const mine = new EventSource(`/live?${new URLSearchParams([...topics].map((t) => ["topic", t]))}`);
  mine.onopen = () => refreshAll(); // For whatever happened while it was not listening.
  mine.onmessage = ({ data }) => refreshAll(data);
  mine.onerror = () => {
    if (mine.readyState !== EventSource.CLOSED) return;
    refreshAll();
    setTimeout(listen, 5000);
  };
  events = mine;
}

// Forms

function complain(form, text) {
  if (!form.matches(".stack, .card") || form.closest("[data-live]")) return toast(text);
  const problem = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
  problem.textContent = text;
  form.append(problem);
  problem.scrollIntoView({ block: "nearest" });
}

async function submit(form, button) {
  const data = new FormData(form, button);
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const response = await fetch(action, {
    method: "POST",
    headers: { "X-CSRF-Token": data.get("csrf") },
    body: form.enctype === "multipart/form-data" ? data : new URLSearchParams(data),
  }).catch(() => null);
  if (!response) return complain(form, "Tagmate can't be reached. Is it still running?");
  if (!response.ok) {
    const text = await response.text();
    return complain(form, text.startsWith("{") ? JSON.parse(text).detail : text.slice(0, 300));
  }
  if (response.status === 200) return showPage(await response.text());
  form.dispatchEvent(new Event("sent", { bubbles: true }));
  const next = new URL(response.headers.get("X-Go"), location.href);
  if (next.href.split("#")[0] !== location.href.split("#")[0]) return location.assign(next);
  if (form.closest("[data-stay]")) return refreshAll();
  if (next.hash) location.hash = next.hash;
  location.reload();
}

// The answer to a form can be a page that is shown only once, such as one with a new secret.
function showPage(html) {
  const main = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  localise(main);
  document.querySelector("main").replaceWith(main);
  main.focus();
}

const sending = new WeakSet();

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (sending.has(form) || (question && !confirm(question))) return;
  sending.add(form);
  form.querySelector(".problem")?.remove();
  button?.setAttribute("aria-busy", "true");
  try {
    await submit(form, button);
  } finally {
    sending.delete(form);
    button?.removeAttribute("aria-busy");
  }
});

// Saving one file loads the page again, which would drop what was typed into another.
let saved;
document.addEventListener("sent", ({ target }) => (saved = target), true);
addEventListener("beforeunload", (event) => {
  const boxes = all("form:has([name=seen]) textarea").filter((box) => box.form !== saved);
  if (boxes.some((box) => box.value !== box.defaultValue)) event.preventDefault();
  saved = null;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  if (target.closest("[data-theme-switch]")) {
    const root = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme === system ? "" : root.dataset.theme;
  }
  const source = document.getElementById(target.closest("[data-copy]")?.dataset.copy);
  if (source) {
    source.select?.();
    const copying = navigator.clipboard?.writeText(source.value ?? source.textContent);
    toast(await copying?.then(() => "Copied.", () => "") || "Select it, and copy it by hand.");
  }
});

if (document.querySelector("[data-sign-in]")) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone; // For "remind me at nine".
  document.cookie = `tagmate-zone=${zone}; path=/; max-age=900; samesite=lax`;
}
for (const region of all("[data-every]")) {
  setInterval(() => document.hidden || refresh(sourceOf(region)), region.dataset.every * 1000);
}
document.addEventListener("visibilitychange", listen);
setInterval(localise, 30000, document);
localise(document);
toast();
listen();
