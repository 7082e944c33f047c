// Fetches the page for the current address, again and again, and changes only what differs.
"use strict";

const REFRESH_MS = 1500;
// A page that is slow to make is fetched less often, so that watching never slows the pool much.
const REST_FACTOR = 8;
const $ = (selector) => document.querySelector(selector);
const main = $("main");
const dialog = $("dialog");
let timer, toastTimer, loading;

function ask(url, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  return fetch(location.origin + url, { ...options, headers });
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// An element with an id is only ever matched by it, so a button never turns into another job's.
function morphChildren(old, fresh) {
  const keyed = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of keyed) if (!wanted.has(id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? keyed.get(child.id) : alike ? next : null;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

function show(content, anew) {
  const title = content.firstElementChild;
  if (title?.localName === "title") {
    document.title = `${title.textContent} · Roost`;
    title.remove();
  }
  if (anew) main.replaceChildren(content);
  else if (!main.contains(getSelection().anchorNode) || getSelection().isCollapsed) morphChildren(main, content);
  main.dataset.address = location.pathname + location.search;
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = RegExp(link.dataset.section).test(location.pathname) ? "page" : null;
  }
}

function pulse(text, tone) {
  $("#pulse").className = `label ${tone}`;
  if ($("#pulse").textContent !== text) $("#pulse").textContent = text;
}

async function refresh() {
  clearTimeout(timer);
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const address = location.pathname + location.search;
  const anew = main.dataset.address !== address;
  const began = performance.now();
  const late = setTimeout(() => pulse("Waiting", "held"), 3000);
  try {
    const response = await ask(address, { signal });
    const holder = document.createElement("template");
    const text = await response.text();
    if (response.headers.get("content-type")?.startsWith("text/html")) holder.innerHTML = text;
    else holder.content.append(text);
    if (response.status === 401) {
      pulse("Logged out", "idle");
      show($("#login").content.cloneNode(true), true);
    } else {
      pulse(...(response.status < 500 ? ["Live", "succeeded"] : ["No answer", "failed"]));
      show(holder.content, anew);
    }
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof TypeError)) throw error;
    pulse("Disconnected", "failed");
  } finally {
    clearTimeout(late);
  }
  const rest = Math.min(15000, REST_FACTOR * (performance.now() - began));
  timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH_MS, rest));
}

async function go(url) {
  const elsewhere = new URL(url, location).pathname !== location.pathname;
  history.pushState(null, "", url);
  await refresh();
  if (elsewhere) scrollTo(0, 0);
}

function confirmed(button) {
  dialog.querySelector("h2").textContent = `${button.ariaLabel}?`;
  dialog.querySelector("p").textContent = button.dataset.warning;
  $("#confirm").textContent = button.textContent;
  $("#confirm").dataset.does = button.dataset.verb;
  dialog.querySelector("form").reset();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function act(button) {
  const { verb, target, warning } = button.dataset;
  if (warning && !(await confirmed(button))) return;
  const body = JSON.stringify({ target, reason: warning ? dialog.querySelector("input").value : "" });
  const response = await ask(`/do/${verb}`, { method: "POST", body }).catch(() => null);
  const toast = $("#toast");
  toast.textContent = response ? await response.text() : "The dashboard does not answer.";
  toast.className = response?.ok ? "succeeded" : "failed";
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), response?.ok ? 4000 : 12000);
  refresh();
}

function arrive() {
  const token = /^#login=([\w-]+)$/.exec(location.hash)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  refresh();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  const button = event.target.closest("button[data-verb]");
  if (button) act(button);
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(link.getAttribute("href"));
  }
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  const fields = new URLSearchParams(new FormData(form));
  if (form !== $("#jump")) return go(`?${fields}`);
  const id = fields.get("id").trim();
  form.reset();
  go(`/${id.includes(".") ? "job" : "batch"}/${id}`);
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
$("#theme").onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
};
$("#cancel").onclick = () => dialog.close();
addEventListener("popstate", arrive);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
arrive();
