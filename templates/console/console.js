// @ts-check
// Keeps the pages fresh. All markup comes from Kneepoint's templates, which have escaped it.
"use strict";

const TYPING_PAUSE_MS = 300;
const SLOW_LOAD_MS = 300;
// Kneepoint sends something at least every second or so.
const LONGEST_SILENCE_MS = 6000;
const RETRY_MS = 3000;
const LIST_REFRESH_MS = 3000;

/** @param {string} id @returns {HTMLElement} */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Has the browser keep the token for this host and port alone, so that it need not stay in the address or the history. */
function signIn() {
  const address = new URL(location.href);
  const token = address.searchParams.get("token");
  if (token === null) return;
  // `fetch` cannot give the browser a password to keep. It waits, so that no link is followed too early.
  const request = new XMLHttpRequest();
  request.open("GET", "/sign-in", false, "kneepoint", token);
  request.send();
  if (request.status !== 200) return;
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

function showSlowLoads() {
  let timer = 0;
  /** @param {Event} event */
  const leaving = (event) => {
    clearTimeout(timer);
    if (!event.defaultPrevented) timer = setTimeout(() => (element("loading").hidden = false), SLOW_LOAD_MS);
  };
  addEventListener("submit", leaving);
  addEventListener("click", (event) => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (isPlain && event.target instanceof Element && event.target.closest("a[href^='/']:not([download])")) leaving(event);
  });
  addEventListener("pagehide", () => {
    clearTimeout(timer);
    element("loading").hidden = true;
  });
}

/** @param {HTMLFormElement} form @returns {string} */
function addressOf(form) {
  const given = [...new FormData(form)].filter(([, value]) => value !== "");
  return `/new?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** Shows what the form would cost as it is filled in, and keeps it in the address. @param {HTMLFormElement} form */
function preview(form) {
  const shown = element("preview");
  let timer = 0;
  let latest = new AbortController();
  /** @param {AbortSignal} signal */
  const refresh = async (signal) => {
    try {
      const page = await fetchPage(addressOf(form), signal);
      // The answer's copy of the form has its secrets hidden.
      history.replaceState(null, "", addressOf(/** @type {HTMLFormElement} */ (page.getElementById("start"))));
      const questions = /** @type {NodeListOf<HTMLAnchorElement>} */ (page.querySelectorAll(".questions a"));
      document.querySelectorAll(".questions a").forEach((link, at) => link.setAttribute("href", questions[at].href));
      shown.replaceChildren(.../** @type {HTMLElement} */ (page.getElementById("preview")).childNodes);
    } catch {
      if (signal.aborted) return;
      const text = "Kneepoint did not answer. If you have started it again, open the new address that it printed.";
      shown.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent: text }));
    }
    shown.ariaBusy = "false";
  };
  form.addEventListener("input", () => {
    shown.ariaBusy = "true";
    clearTimeout(timer);
    latest.abort();
    latest = new AbortController();
    timer = setTimeout(refresh, TYPING_PAUSE_MS, latest.signal);
  });
  // A second press would start a second run.
  const button = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
  form.addEventListener("submit", () => (button.disabled = true));
  addEventListener("pageshow", () => (button.disabled = false));
}

/** @param {string} address @param {AbortSignal} [signal] @returns {Promise<Document>} */
async function fetchPage(address, signal) {
  return new DOMParser().parseFromString(await (await fetch(address, { signal })).text(), "text/html");
}

/** Keeps the list of runs current, with its ticks and its focus. @param {HTMLElement} listing */
function followList(listing) {
  const controls = () => /** @type {HTMLInputElement[]} */ ([...listing.querySelectorAll("a, input, button")]);
  /** @param {HTMLInputElement} control */
  const key = (control) => control.getAttribute("href") ?? control.value;
  const allowTwo = () => listing.querySelector("button")?.toggleAttribute("disabled", listing.querySelectorAll(":checked").length !== 2);
  let shown = listing.innerHTML;
  const refresh = async () => {
    const page = document.hidden ? null : await fetchPage(location.href).catch(() => null);
    const markup = page?.getElementById("listing")?.innerHTML ?? shown;
    if (markup !== shown) {
      const ticked = controls().filter((control) => control.checked).map(key);
      const focused = controls().filter((control) => control === document.activeElement).map(key);
      listing.innerHTML = shown = markup;
      for (const control of controls()) {
        control.checked = ticked.includes(key(control));
        if (focused.includes(key(control))) control.focus({ preventScroll: true });
      }
      allowTwo();
    }
    setTimeout(refresh, LIST_REFRESH_MS);
  };
  listing.addEventListener("change", allowTwo);
  addEventListener("pageshow", allowTwo);
  setTimeout(refresh, LIST_REFRESH_MS);
}

/** Replaces a piece of the page. A table or a point that the reader is on keeps its focus and its scroll.
 * @param {HTMLElement} piece @param {string} markup */
function replace(piece, markup) {
  const stops = () => /** @type {HTMLElement[]} */ ([".scroll", ".point"].flatMap((kind) => [...piece.querySelectorAll(kind)]));
  const before = stops().map((stop) => ({ left: stop.scrollLeft, hasFocus: stop === document.activeElement }));
  piece.innerHTML = markup;
  stops().slice(0, before.length).forEach((stop, index) => {
    stop.scrollLeft = before[index].left;
    if (before[index].hasFocus) stop.focus({ preventScroll: true });
  });
}

/** @param {HTMLElement} run @param {string} address */
function follow(run, address) {
  const lost = element("lost");
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;
  const stop = () => {
    clearTimeout(timer);
    source?.close();
  };
  /** @param {number} wait */
  const reconnectAfter = (wait) => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      lost.hidden = false;
      connect();
    }, wait);
  };
  const connect = () => {
    stop();
    // A browser has six connections to one server, and tabs in the background must not hold them all.
    if (!run.dataset.live || (document.hidden && !("onlyRun" in run.dataset))) return;
    source = new EventSource(address);
    reconnectAfter(LONGEST_SILENCE_MS);
    source.onerror = () => {
      lost.hidden = false;
      reconnectAfter(RETRY_MS);
    };
    source.onmessage = (event) => {
      /** @type {Record<string, string>} */
      const pieces = JSON.parse(event.data);
      lost.hidden = true;
      reconnectAfter(LONGEST_SILENCE_MS);
      Object.entries(pieces).forEach(([id, markup]) => replace(element(id), markup));
      if (!("run" in pieces)) return;
      stop();
      delete run.dataset.live;
      element("main").focus({ preventScroll: true });
      scrollTo(0, 0);
    };
  };
  const cancel = /** @type {HTMLFormElement} */ (element("cancel"));
  cancel.addEventListener("submit", (event) => {
    event.preventDefault();
    fetch(cancel.action, { method: "POST", redirect: "manual" }).catch(() => (lost.hidden = false));
  });
  document.addEventListener("visibilitychange", () => "onlyRun" in run.dataset || connect());
  connect();
}

signIn();
showSlowLoads();
const start = /** @type {HTMLFormElement | null} */ (document.getElementById("start"));
// A page that answers a form becomes an ordinary one, so that going back to it does not send the form again.
history.replaceState(null, "", start && !location.search ? addressOf(start) : location.href);
if (start) preview(start);
const listing = document.getElementById("listing");
if (listing) followList(listing);
const run = document.getElementById("run");
if (run?.dataset.live) follow(run, run.dataset.live);
