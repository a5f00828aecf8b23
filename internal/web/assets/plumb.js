// This script fetches what links and forms lead to, and morphs it into the page, so that scroll position, focus and
// open panels stay. It also follows live changes and logs, and handles the keyboard.
"use strict";

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const dialog = $("#dialog");
const MAX_LOG_LINES = 10000;

// Pages

async function load(url, options) {
  const response = await fetch(url, options);
  const doc = new DOMParser().parseFromString(await response.text(), "text/html");
  const page = $("#page", doc);
  // A login, a proxy's own page and a new version of Plumb each need a real load.
  const foreign = !page || !!$(".login", page) || page.dataset.version !== $("#page").dataset.version;
  return { doc, page, foreign, url: response.url, redirected: response.redirected, status: response.status };
}

// morph leaves alone what the user is typing, and in a live update all that the user has set.
function morph(old, next, live) {
  Idiomorph.morph(old, next, {
    callbacks: {
      beforeNodeMorphed: (node, to) => !(node.dataset?.keep !== undefined && node.id === to.id),
      beforeAttributeUpdated(name, node) {
        if (name === "value" && node === document.activeElement && node.matches("input, textarea")) return false;
        if (name === "open") return !live;
        return !(live && ["checked", "selected", "value"].includes(name) && node.type !== "hidden");
      },
    },
  });
}

function show({ doc, page }, live) {
  const drawer = $("#drawer");
  const opener = $(".card[aria-current] .title");
  morph($("#page"), page, live);
  document.title = doc.title;
  if (!live && !drawer) $("#drawer")?.focus();
  if (!live && drawer && !$("#drawer")) opener?.focus({ preventScroll: true });
  connect();
}

let visit = null; // of the navigation under way

// go follows a link or a form. An answer that is a sheet opens as a dialog if one is asked for.
async function go(url, { body, asDialog, replace, done, busy } = {}) {
  visit?.abort();
  const mine = (visit = new AbortController());
  busy?.setAttribute("aria-busy", "true");
  try {
    // A write is never cut short: its outcome must be told.
    const answer = await load(url, body ? { method: "POST", body } : { signal: mine.signal });
    if (answer.foreign && body && !answer.redirected) return notify(`The server answered with status ${answer.status}`);
    if (answer.foreign) return location.assign(answer.url);
    const sheet = $(".sheet", answer.page);
    if (sheet && (asDialog || body)) return openSheet(sheet);
    dialog.close();
    const elsewhere = new URL(answer.url).pathname !== location.pathname;
    const turned = new URL(answer.url).searchParams.get("page") !== new URLSearchParams(location.search).get("page");
    history[replace || answer.url === location.href ? "replaceState" : "pushState"](null, "", answer.url);
    show(answer, false);
    if (elsewhere || turned) scrollTo(0, 0);
    if (elsewhere) ($("#drawer") ?? $("#main")).focus({ preventScroll: true });
    if (done) notify(done);
  } catch (error) {
    if (error.name !== "AbortError") notify("Plumb cannot be reached");
  } finally {
    busy?.removeAttribute("aria-busy");
    if (visit === mine) visit = null;
  }
}

function openSheet(sheet) {
  if (dialog.open) {
    morph(dialog.firstElementChild, sheet, false);
  } else {
    dialog.replaceChildren(sheet);
    dialog.showModal();
    if (!$("[autofocus]", dialog)) dialog.focus();
  }
  $("[role=alert]", dialog)?.scrollIntoView({ block: "nearest" });
}

let noticeTimer;

function notify(text) {
  $("#notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").textContent = ""), 4000);
}

function fieldsOf(form, submitter) {
  return new URLSearchParams(new FormData(form, submitter));
}

// query returns the address that a form asks for, without its empty fields.
function query(form, action = form.getAttribute("action")) {
  const url = new URL(action, document.baseURI);
  url.search = new URLSearchParams([...fieldsOf(form)].filter(([, value]) => value !== ""));
  return url;
}

document.addEventListener("click", (event) => {
  const { target } = event;
  for (const menu of $$(".menu[open]")) if (!$("summary", menu).contains(target)) menu.open = false;
  if (target.closest("[data-help]")) $("#help").showModal();
  if (target.closest("[data-switch-theme]")) switchTheme();
  const link = target.closest("a[href]");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  if (link.target || link.hash || link.origin !== location.origin || link.matches("[data-load]")) return;
  event.preventDefault();
  if (link.matches("dialog [data-cancel]")) return dialog.close();
  const asDialog = link.matches("[data-dialog]");
  go(link.href, { asDialog, replace: link.matches("[data-replace]"), busy: asDialog ? link : null });
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.matches("[data-load], [method=dialog]")) return;
  event.preventDefault();
  if (submitter?.matches("[aria-busy]")) return;
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  if ((submitter?.getAttribute("formmethod") ?? form.getAttribute("method")) === "post") {
    go(action, { body: fieldsOf(form, submitter), busy: submitter, done: submitter?.dataset.done ?? form.dataset.done });
  } else {
    go(query(form, action), { asDialog: form.matches("[data-dialog]"), replace: form.matches("[data-follow]") });
  }
});

let typing;

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-follow]") || target.matches("[data-on-change]")) return;
  clearTimeout(typing);
  visit?.abort();
  typing = setTimeout(() => target.isConnected && go(query(target.form), { replace: true }), 120);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-on-change]")) go(query(target.form), { replace: true, asDialog: true });
  if (target.matches("[data-preview]")) go(query(target.form), { asDialog: dialog.open, replace: true, busy: $("#plan") });
  if (target.id === "pick-all") for (const box of $$("[name=app]", target.form)) box.checked = target.checked;
  countSelection();
});

function countSelection() {
  if ($("#picked")) $("#picked").value = $$("#selection [name=app]:checked").length;
}

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  if ($("#plan[aria-busy]", dialog)) visit?.abort();
  dialog.replaceChildren();
});

addEventListener("popstate", () => go(location.href, { replace: true }));

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  const path = new URL(document.baseURI).pathname;
  document.cookie = `plumb.theme=${root.dataset.theme}; path=${path}; max-age=31536000; samesite=lax`;
}

// Live updates

let stale = false;
let updating = false;

// update asks for the page again. It rests as long as that took, so that a heavy page cannot keep the server busy.
async function update() {
  stale = true;
  if (updating) return;
  updating = true;
  while (stale && !document.hidden && $("#page").dataset.watch) {
    stale = false;
    const [address, began] = [location.href, performance.now()];
    const answer = visit ? null : await load(address).catch(() => null);
    if (answer?.page && answer.foreign && !dialog.open) {
      location.assign(answer.url);
    } else if (answer && !answer.foreign && answer.status < 500 && !visit && address === location.href) {
      show(answer, true);
    } else {
      stale = true;
      await sleep(visit || address !== location.href ? 100 : 2000);
    }
    await sleep(Math.min(performance.now() - began, 2000));
  }
  updating = false;
}

const streams = new Map(); // by what they are for

// follow keeps one stream open for a purpose, for as long as its address stays the same.
function follow(purpose, address, identity, listen) {
  if (streams.get(purpose)?.identity === identity) return;
  streams.get(purpose)?.source?.close();
  const source = address ? new EventSource(new URL(address, document.baseURI)) : null;
  streams.set(purpose, { source, identity });
  if (source) listen(source);
}

// A hidden tab holds no stream, since a browser has only six connections to a server that speaks HTTP/1.1.
function connect() {
  const watch = document.hidden ? "" : $("#page").dataset.watch;
  const log = document.hidden ? null : $("[data-stream]");
  if (!watch) document.body.classList.remove("disconnected");
  follow("changes", watch, watch, followChanges);
  follow("log", log?.dataset.stream, log, (source) => followLog(source, log));
  countSelection();
}

function followChanges(source) {
  source.onmessage = () => {
    document.body.classList.remove("disconnected");
    update();
  };
  source.onerror = async () => {
    source.close();
    await sleep(2000);
    if (streams.get("changes")?.source !== source) return;
    document.body.classList.add("disconnected");
    streams.delete("changes");
    connect();
    update(); // which leads to the login if the session has ended
  };
}

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function followLog(source, log) {
  let lines = [];
  let waiting = [];
  const flush = () => {
    const pinned = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    // Each Pod's lines come in order, but one Pod's past may come after another's present.
    let before = lines.length;
    for (const line of waiting.sort((a, b) => a.at - b.at).reverse()) {
      while (before > 0 && lines[before - 1].at > line.at) before--;
      log.insertBefore(line, lines[before] ?? null);
      lines.splice(before, 0, line);
    }
    waiting = [];
    for (const line of lines.splice(0, lines.length - MAX_LOG_LINES)) line.remove();
    if (pinned) log.scrollTop = log.scrollHeight;
  };
  const add = (line) => waiting.push(line) === 1 && setTimeout(flush, 50);
  source.onopen = () => {
    log.replaceChildren(); // each connection begins with the past lines
    [lines, waiting] = [[], []];
  };
  source.onmessage = ({ data }) => {
    const entry = JSON.parse(data);
    const line = Object.assign(element("div", ""), { at: new Date(entry.timeStamp) });
    line.append(
      Object.assign(element("time", line.at.toTimeString().slice(0, 8)), { title: entry.timeStampStr }),
      Object.assign(element("i", entry.podName.slice(-5)), { title: entry.podName }),
      element("span", entry.content.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "")),
    );
    add(line);
  };
  source.addEventListener("end", ({ data }) => {
    source.close();
    add(Object.assign(element("p", JSON.parse(data) || "The log ends here."), { at: Infinity }));
  });
}

document.addEventListener("visibilitychange", connect);
setInterval(update, 60000); // ages go stale, and nothing announces an Event
connect();

// The keyboard

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.metaKey || event.ctrlKey || event.altKey || event.isComposing) return;
  if (key === "Enter" && target.matches("input[data-preview]")) {
    event.preventDefault(); // it asks for a preview, not for the deed
    return target.dispatchEvent(new Event("change", { bubbles: true }));
  }
  if ($("dialog[open]")) return;
  if (target.matches("input:not([type=checkbox]), select, textarea")) return key === "Escape" && target.blur();
  if (key === "Escape" && $(".menu[open]")) return ($(".menu[open]").open = false);
  let chosen = $$("[data-key]").findLast((control) => control.dataset.key === key && control.checkVisibility());
  if (key === "x") chosen = target.closest("tr, .card")?.querySelector("[data-pick]");
  if (key === "j" || key === "k") {
    const stops = $$("[data-stop]");
    const here = target.closest("tr, .card") ?? target;
    const at = stops.findIndex((stop) => (stop.closest("tr, .card") ?? stop) === here);
    stops[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
  } else if (chosen) {
    event.preventDefault();
    chosen.matches("input[type=search]") ? chosen.focus() : chosen.click();
  }
});
