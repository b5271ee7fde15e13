// Each slider moves with its box. The box holds the plan, so an exact value can be typed too.
for (const slider of document.querySelectorAll("[data-slides]")) {
  const box = document.getElementById(slider.dataset.slides);
  const follow = () => (slider.value = Number(box.value) || slider.min);
  slider.addEventListener("input", () => (box.value = slider.value));
  box.addEventListener("input", follow);
  follow();
}
