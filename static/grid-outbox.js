// What has been typed in the shift grid and is not yet saved. It lives in the tab's own storage, so it outlasts
// a network cut, a reload and a sign-out. It holds no name, and is sent only for the user who typed it.
//
// An entry is a form's `action`, its fields as `body`, its `typedAt`, the `page` that shows it, and a `state`:
// "typed" until Enter, "waiting" until the server answers, and "asked" if the answer was not "saved".

const RETRY_MS = 3000;
const TIMEOUT_MS = 15000;

export class Outbox {
  #key;
  #listener;
  #isSending = false;
  #retry;

  // The listener gives the CSRF `token()`, and hears of each `answer(entry, response, html)` and `change()`.
  constructor(user, listener) {
    this.#key = `grid entries of user ${user}`;
    this.#listener = listener;
    this.entries = JSON.parse(sessionStorage.getItem(this.#key)) ?? [];
  }

  of(action) {
    return this.entries.filter((entry) => entry.action === action);
  }

  // A form's new entry replaces whatever it had, but for entries that are already on their way.
  put(entry) {
    const isOnItsWay = ({ state, typedAt }) => state === "waiting" && typedAt === entry.typedAt;
    if (this.of(entry.action).some(isOnItsWay)) return;

    this.entries = this.entries.filter(({ action, state }) => action !== entry.action || state === "waiting");
    this.entries.push(entry);
    this.#keep();
    if (entry.state === "waiting") this.send();
  }

  drop(entries) {
    this.entries = this.entries.filter((entry) => !entries.includes(entry));
    this.#keep();
  }

  // One at a time, so that they are stored in the order typed. One that fails holds up only its own form's.
  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    clearTimeout(this.#retry);

    const heldUp = new Set();
    const next = () => this.entries.find(({ state, action }) => state === "waiting" && !heldUp.has(action));
    try {
      for (let entry = next(); entry; entry = next()) {
        entry.hasFailed = !(await this.#post(entry));
        if (entry.hasFailed) heldUp.add(entry.action);
        this.#keep();
      }
    } finally {
      this.#isSending = false;
      if (heldUp.size) this.#retry = setTimeout(() => this.send(), RETRY_MS);
    }
  }

  // Whether the server gave its verdict. If not, the entry may or may not be stored, and is safe to send again.
  async #post(entry) {
    let response, html;
    try {
      response = await fetch(entry.action, {
        method: "POST",
        body: new URLSearchParams(entry.body),
        headers: { "X-CSRFToken": this.#listener.token(), "HX-Request": "true", "HX-Current-URL": location.href },
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      html = await response.text();
    } catch {
      return false;
    }

    // The user has been signed out.
    if (response.headers.has("HX-Redirect")) {
      location.assign(response.headers.get("HX-Redirect"));
      return false;
    }
    // A sign-in in another tab changes the CSRF token.
    if (response.status === 403) this.#listener.refresh();
    if (!response.ok && response.status !== 404) return false;

    const isSaved = response.headers.get("X-Saved") === "yes";
    entry.state = "asked";
    if (isSaved) this.drop([entry]);
    this.#listener.answer(entry, isSaved, html);
    return true;
  }

  #keep() {
    sessionStorage.setItem(this.#key, JSON.stringify(this.entries));
    this.#listener.change();
  }
}
