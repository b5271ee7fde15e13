// Steps through a session's estimates, and marks the moment on its plot.
(() => {
  const slider = document.getElementById("minute");
  if (!slider) return;
  const steps = [...document.querySelectorAll(".step")];
  const button = document.getElementById("play");
  const plot = document.querySelector(".plot");
  let timer, rules;

  function show() {
    const step = steps[slider.value - 1];
    steps.forEach((other) => (other.hidden = other !== step));
    slider.setAttribute("aria-valuetext", step.querySelector("h3").textContent);
    if (!plot.layout) return;
    rules ??= plot.layout.shapes;
    const x = step.dataset.clock;
    const line = { color: getComputedStyle(slider).accentColor, width: 1.5 };
    Plotly.relayout(plot, { shapes: [...rules, { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line }] });
  }

  function pause() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }

  function play() {
    if (slider.value === slider.max) slider.value = 1;
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.stepUp();
      show();
      if (slider.value === slider.max) pause();
    }, 200);
  }

  slider.addEventListener("input", show);
  button.addEventListener("click", () => (timer ? pause() : play()));
  show();
})();
