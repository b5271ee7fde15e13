// The strip of alerts on every clinical page: keeping it current, saying it aloud, and the optional chime.
(() => {
  const [strip, calls, blocked, spoken, toggle] = [
    "alerts", "calls", "chime-blocked", "alerts-spoken", "chime",
  ].map((id) => document.getElementById(id));

  // By loudness, from 1 to 3.
  const CHIMES = [null, { every: 60_000, gain: 0.15 }, { every: 30_000, gain: 0.4 }, { every: 10_000, gain: 0.9 }];
  const NOTES_HZ = [880, 660, 880, 660];

  // The choice is this screen's, whoever signs in at it.
  const chimeIsOn = () => localStorage.getItem("chime") === "on";
  let digest = "";
  let heard = new Set();
  let chimedAt = -Infinity;
  let audio;

  function chime(loudness) {
    audio ??= new AudioContext();
    audio.onstatechange = () => (blocked.hidden = true);

    // A browser stays silent until someone has touched the page.
    if (audio.state === "suspended") {
      audio.resume();
      setTimeout(() => (blocked.hidden = audio.state !== "suspended"), 500);
      if (!blocked.hidden) return;
    }

    chimedAt = performance.now();
    NOTES_HZ.slice(0, loudness + 1).forEach((frequency, place) => {
      const start = audio.currentTime + 0.25 * place;
      const [tone, volume] = [new OscillatorNode(audio, { frequency }), new GainNode(audio)];
      volume.gain.setValueAtTime(CHIMES[loudness].gain, start);
      volume.gain.exponentialRampToValueAtTime(0.001, start + 0.4);
      tone.connect(volume).connect(audio.destination);
      tone.start(start);
      tone.stop(start + 0.4);
    });
  }

  function announce() {
    const sounding = [...calls.querySelectorAll("[data-call]:not([data-loudness='0'])")];
    const fresh = sounding.filter((call) => !heard.has(call.dataset.call));
    heard = new Set(sounding.map((call) => call.dataset.call));
    if (fresh.length || !sounding.length) {
      spoken.textContent = fresh.map((call) => call.firstElementChild.innerText).join(". ");
    }

    const loudness = Math.max(0, ...sounding.map((call) => call.dataset.loudness));
    if (!loudness || !chimeIsOn()) blocked.hidden = true;
    else if (fresh.length || performance.now() - chimedAt >= CHIMES[loudness].every) chime(loudness);
  }

  calls.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-Shown"] = digest));
  calls.addEventListener("htmx:afterRequest", ({ detail }) => {
    digest = detail.xhr.getResponseHeader("X-Shown") ?? digest;
    announce();
  });

  const showChoice = () => (toggle.textContent = `Alert chime: ${chimeIsOn() ? "on" : "off"}`);
  toggle.addEventListener("click", () => {
    localStorage.setItem("chime", chimeIsOn() ? "off" : "on");
    showChoice();
    if (chimeIsOn()) chime(1);
  });
  document.addEventListener("click", () => audio?.resume());
  showChoice();

  // The strip must not cover the field that has the focus.
  new ResizeObserver(() => {
    document.documentElement.style.scrollPaddingBottom = `${strip.offsetHeight}px`;
  }).observe(strip);
})();
