// The shift grid's keys, and the redrawing of its rows. Enter moves on at once, and never waits for the server.
// So that no value lands on the wrong row, an answer never moves the cursor, and rows come and go only in a lull.
import { Outbox } from "./grid-outbox.js";

const LULL_MS = 10000;

const grid = document.getElementById("grid");
const list = grid.querySelector(".grid-rows");
const status = document.getElementById("grid-status");

// A ward tablet's clock may be wrong, so entries are timed by the server's.
let clockOffset = Number(list.dataset.now) - Date.now();
let lastKeyAt = 0;

const outbox = new Outbox(grid.dataset.user, {
  token: () => list.dataset.csrf,
  refresh,
  answer: showAnswer,
  change: showProgress,
});

const actionOf = (form) => form.getAttribute("action");
const formOf = ({ action }) => list.querySelector(`form[action="${action}"]`);
const typedAtOf = (form) => form.elements.typed_at.value;
const controlsOf = (form) => [...form.querySelectorAll("input:not([type=hidden])")];
const usualBoxesOf = (element) => [...element.querySelectorAll("[data-usual]")];
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function refresh() {
  htmx.trigger(grid, "refresh");
}

// Entries

function stamp(form) {
  form.elements.typed_at.value = new Date(Date.now() + clockOffset).toISOString();
}

function entryOf(form, state, button) {
  const fields = new FormData(form, button);
  fields.delete("csrfmiddlewaretoken");
  const body = new URLSearchParams(fields).toString();
  return { action: actionOf(form), body, typedAt: typedAtOf(form), page: grid.dataset.page, state };
}

function fill(form, entry) {
  const fields = new URLSearchParams(entry.body);
  for (const input of form.querySelectorAll("input:not([name=csrfmiddlewaretoken])")) {
    if (input.type === "checkbox") input.checked = fields.getAll(input.name).includes(input.value);
    else input.value = fields.get(input.name) ?? "";
  }
}

function drop(form) {
  const unsent = outbox.of(actionOf(form)).filter(({ state }) => state !== "waiting");
  if (outbox.of(actionOf(form)).length > unsent.length) return;

  form.reset();
  form.elements.typed_at.value = "";
  form.querySelector(".grid-goal")?.replaceChildren();
  if (form.dataset.asks === "not saved") {
    // Its boxes were drawn with the refused values. The refresh brings back those on record.
    for (const input of controlsOf(form)) Object.assign(input, input.type === "checkbox" ? { checked: false } : { value: "" });
    form.querySelector(".grid-reply").replaceChildren();
    delete form.dataset.asks;
    form.dataset.dropped = "";
    refresh();
  }
  outbox.drop(unsent);
}

list.addEventListener("input", ({ target: { form } }) => {
  lastKeyAt = Date.now();
  const isUntouched = (input) => input.value === input.defaultValue && input.checked === input.defaultChecked;
  const isOnItsWay = outbox.of(actionOf(form)).some(({ state }) => state === "waiting");
  if (controlsOf(form).every(isUntouched) && form.dataset.asks !== "not saved" && !isOnItsWay) return drop(form);

  stamp(form);
  outbox.put(entryOf(form, "typed"));
});

list.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (!typedAtOf(form)) stamp(form);
  outbox.put(entryOf(form, "waiting", event.submitter));

  const isAnAnswer = event.submitter?.name === "confirmed" || !usualBoxesOf(form).length;
  if (isAnAnswer) status.focus();
  else moveFrom(form, +1);
});

// Keys

function enter(box) {
  box.closest("li").scrollIntoView({ block: "nearest" });
  box.focus();
  box.select?.();
}

// Past the last row the cursor rests on the status line, so one value too many lands on nobody.
function moveFrom(origin, direction) {
  const rows = [...list.children];
  const next = rows[rows.indexOf(origin.closest("li")) + direction];
  if (next) enter(usualBoxesOf(next)[0]);
  else if (direction > 0) status.focus();
}

function attendTo(form) {
  const reply = form.querySelector(".grid-reply");
  enter(reply.querySelector(".questions") ? reply : (form.querySelector("input[aria-invalid]") ?? controlsOf(form)[0]));
}

list.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const form = target.closest("form");
  if (!form || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  lastKeyAt = Date.now();

  const confirm = form.querySelector("[name=confirmed]");
  if (key === "Enter" && target.matches("input")) {
    if (!event.repeat) pressEnter(form, target);
  } else if (key === "ArrowDown" || key === "ArrowUp") moveFrom(form, key === "ArrowDown" ? +1 : -1);
  else if (key === "Escape") drop(form);
  else if (confirm && key.toLowerCase() === "y") form.requestSubmit(confirm);
  else if (confirm && key.toLowerCase() === "n") enter(controlsOf(form)[0]);
  else return;
  event.preventDefault();
});

function pressEnter(form, box) {
  const usual = usualBoxesOf(form);
  const next = usual.includes(box) && usual[usual.indexOf(box) + 1];
  if (next) enter(next);
  else if (typedAtOf(form)) form.requestSubmit();
  else moveFrom(form, +1);
}

list.addEventListener("click", ({ target }) => {
  if (target.closest("[data-change]")) enter(controlsOf(target.closest("form"))[0]);
  if (target.closest("[data-drop]")) drop(target.closest("form"));
});

status.addEventListener("keydown", (event) => {
  const row = { ArrowDown: list.firstElementChild, ArrowUp: list.lastElementChild }[event.key];
  if (row) enter(usualBoxesOf(row)[0]);
  else if (event.key === "Enter" && event.target === status) status.querySelector("button")?.click();
  else return;
  event.preventDefault();
});

// Redrawing

function rowsIn(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector(".grid-rows");
  if (fresh) {
    clockOffset = Number(fresh.dataset.now) - Date.now();
    list.dataset.csrf = fresh.dataset.csrf;
  }
  return fresh && [...fresh.children];
}

const holdsAnEntry = (part) => part.matches("form") && Boolean(typedAtOf(part));
const isInUse = (part) => holdsAnEntry(part) || (part.contains(document.activeElement) && !("dropped" in part.dataset));

// Take each part of the fresh row, but for those in use. `answered` is taken whatever its state.
function redraw(row, fresh, answered) {
  if (!answered && Number(fresh.dataset.drawn) < Number(row.dataset.drawn)) return;
  row.dataset.drawn = fresh.dataset.drawn;

  const parts = new Map([...row.children].map((part) => [part.dataset.part, part]));
  for (const part of [...fresh.children]) {
    const old = parts.get(part.dataset.part);
    parts.delete(part.dataset.part);
    if (old && old !== answered && isInUse(old)) continue;

    const focused = old?.contains(document.activeElement) && document.activeElement;
    if (old) old.replaceWith(part);
    else row.append(part);
    htmx.process(part);
    if (focused) enter(document.getElementById(focused.id) ?? controlsOf(part)[0]);
  }

  for (const gone of parts.values()) {
    if (gone !== answered && holdsAnEntry(gone)) continue;
    if (gone.contains(document.activeElement)) status.focus();
    gone.remove();
  }
}

function showAnswer(entry, isSaved, html) {
  const form = formOf(entry);
  const [fresh] = rowsIn(html) ?? [];
  // It was typed at another step, and may have changed who is listed here.
  if (!form) return refresh();

  const row = form.closest("li");
  const isStillShown = typedAtOf(form) === entry.typedAt;
  if (!fresh) {
    form.dataset.asks = "not saved";
    const textContent = "Not saved: this patient has been merged or moved. Note the values, and reload the page.";
    form.querySelector(".grid-reply").replaceChildren(element("p", { className: "notice danger", textContent }));
    return;
  }

  if (!isSaved && !isStillShown) {
    // The boxes already hold the next entry, so the refused one is written out where no redrawing reaches it.
    const fields = new URLSearchParams(entry.body);
    const typed = controlsOf(form).map(({ name }) => fields.get(name) ?? "");
    const textContent = `Not saved for ${row.dataset.name}: ${typed.join(" ").trim()}. Check it, and type it again.`;
    grid.before(element("p", { className: "notice danger", role: "alert", textContent }));
    outbox.drop([entry]);
  }
  redraw(row, fresh, isStillShown ? form : undefined);

  // A question in a row above must not push the box that is being typed in out of sight.
  if (row.querySelector("[data-asks]")) {
    document.activeElement.closest(".grid-rows form")?.scrollIntoView({ block: "nearest" });
  }
}

grid.addEventListener("htmx:afterRequest", ({ detail }) => {
  const rows = detail.elt === grid && detail.successful && rowsIn(detail.xhr.responseText);
  if (!rows) return;

  const isLull = Date.now() - lastKeyAt > LULL_MS;
  const listed = new Set(rows.map(({ id }) => id));
  for (const row of [...list.children]) {
    if (isLull && !listed.has(row.id) && ![...row.children].some(isInUse)) row.remove();
  }

  let previous = null;
  for (const fresh of rows) {
    const row = document.getElementById(fresh.id);
    if (row) redraw(row, fresh);
    else if (isLull) {
      list.insertBefore(fresh, previous ? previous.nextElementSibling : list.firstElementChild);
      htmx.process(fresh);
    }
    previous = document.getElementById(fresh.id) ?? previous;
  }
  showProgress();
});

// The status line

function progressOf(form) {
  const entries = outbox.of(actionOf(form));
  if (entries.some(({ hasFailed }) => hasFailed)) return "Not saved yet. It is kept, and sent again.";
  if (entries.some(({ state }) => state === "waiting")) return "Saving…";
  if (entries.some(({ state }) => state === "typed")) return "Not saved yet.";
  return "";
}

function showProgress() {
  const forms = [...list.querySelectorAll("form")];
  for (const form of forms) form.querySelector(".grid-unsent").textContent = progressOf(form);

  const isWaiting = (form) => outbox.of(actionOf(form)).some(({ state }) => state === "waiting");
  const asking = forms.filter((form) => form.dataset.asks && !isWaiting(form));
  const buttons = asking.map((form) => {
    const textContent = `${form.closest("li").dataset.name}: ${form.dataset.asks}`;
    return element("button", { className: "small", textContent, onclick: () => attendTo(formOf({ action: actionOf(form) })) });
  });

  const elsewhere = outbox.entries.filter((entry) => entry.state !== "waiting" && !formOf(entry));
  const onOtherPages = elsewhere.filter(({ page }) => page !== grid.dataset.page);
  const links = [...new Set(onOtherPages.map(({ page }) => page))].map((href) =>
    element("a", { href, textContent: "An entry on another list is not saved" }),
  );
  const rowless = elsewhere.filter((entry) => !onOtherPages.includes(entry)).map(offerToDrop);

  const unsaved = outbox.entries.length;
  const summary = unsaved ? `${unsaved} not saved yet.` : "Everything typed is saved.";
  const items = [element("span", { textContent: summary }), ...buttons, ...links, ...rowless];

  status.classList.toggle("asks", items.length > 1 || outbox.entries.some(({ hasFailed }) => hasFailed));
  if (items.map((item) => item.textContent).join("") === status.textContent) return;

  const hadFocus = status.contains(document.activeElement);
  status.replaceChildren(...items);
  if (hadFocus) status.focus();
}

// Its patient has left the list, so the entry is shown with a way to their sessions.
function offerToDrop(entry) {
  const hidden = ["shown", "typed_at", "in_unit", "step", "confirmed"];
  const typed = [...new URLSearchParams(entry.body)].filter(([name]) => !hidden.includes(name));
  const href = entry.action.replace(/grid\/.*/, "sessions/");

  const notice = element("span", { textContent: `Not saved: ${typed.map(([, value]) => value).join(" ")}, for ` });
  notice.append(
    element("a", { href, textContent: "a patient who is no longer listed" }),
    ". ",
    element("button", { className: "small", textContent: "Drop it", onclick: () => outbox.drop([entry]) }),
  );
  return notice;
}

// The line rests on top of the strip of alerts. As either grows, the box that is being typed in stays above both.
const alerts = document.getElementById("alerts");
const foot = new ResizeObserver(() => {
  status.style.setProperty("--alerts-height", `${alerts.offsetHeight}px`);
  document.documentElement.style.setProperty("--status-height", `${status.offsetHeight}px`);

  // One that was scrolled out of sight stays there.
  const box = document.activeElement.closest(".grid-rows input");
  const top = box?.getBoundingClientRect().top;
  if (top > 0 && top < innerHeight) box.scrollIntoView({ block: "nearest" });
});
foot.observe(alerts);
foot.observe(status);

// Only the grid sends what is waiting.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([href^='#'])");
  const leavesGrid = link && link.pathname !== new URL(grid.dataset.page, location.href).pathname;
  const question = "Some entries are not saved, and will wait until you come back to the grid. Leave it?";
  if (leavesGrid && outbox.entries.length && !window.confirm(question)) event.preventDefault();
});
window.addEventListener("online", () => outbox.send());

// What was left unsaved goes back in its boxes. An entry that had a question is sent again, to be asked it again.
for (const entry of outbox.entries) {
  const form = formOf(entry);
  if (!form) continue;
  fill(form, entry);
  if (entry.state === "asked") entry.state = "waiting";
}
showProgress();
outbox.send();
usualBoxesOf(list)[0]?.focus();
