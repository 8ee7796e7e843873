// @ts-check
// Keeps the page live: fetches it again, and changes only what differs, so that
// focus, scrolling and selected text stay as they are.

const shortestPause = 2000;
const patience = 30000;
// A slow page is fetched less often, which keeps a viewer to this share of the server's time.
const share = 1 / 10;

const toggle = /** @type {HTMLButtonElement} */ (document.getElementById("live"));
const outage = /** @type {HTMLElement} */ (document.getElementById("outage"));
let stopped = false;
let shown = "";
let shownAt = new Date();

/**
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.parentNode?.replaceChild(fresh, old);
  } else if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!(old instanceof HTMLFormElement) && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    const olds = [...old.childNodes];
    const freshes = [...fresh.childNodes];
    freshes.forEach((child, i) => (olds[i] ? morph(olds[i], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "tabindex" && old.parentElement?.matches(".cells")) continue; // it follows the keyboard
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(patience) });
  if (!reply.ok && reply.status !== 404) throw new Error(reply.statusText);
  const text = await reply.text();
  if (text !== shown) {
    const page = new DOMParser().parseFromString(text, "text/html");
    const [old, fresh] = [document.querySelector("main#main"), page.querySelector("main#main")];
    if (!old || !fresh) throw new Error("something else answered");
    morph(old, fresh);
    document.title = page.title;
  }
  [shown, shownAt] = [text, new Date()];
}

/** @returns {void} */
function label() {
  toggle.textContent = stopped ? "Stopped" : outage.hidden ? "Live" : "Offline";
  toggle.className = toggle.textContent.toLowerCase();
}

/** @returns {Promise<void>} */
async function keepLive() {
  const began = performance.now();
  if (!stopped && !document.hidden) {
    try {
      await refresh();
      outage.hidden = true;
    } catch {
      outage.textContent = `Refit cannot be read. This is how things stood at ${shownAt.toISOString().slice(11, 19)} UTC.`;
      outage.hidden = false;
    }
    label();
  }
  setTimeout(keepLive, Math.min(patience, Math.max(shortestPause, (performance.now() - began) / share)));
}

toggle.addEventListener("click", () => {
  stopped = !stopped;
  label();
});
toggle.hidden = false;
setTimeout(keepLive, shortestPause);
