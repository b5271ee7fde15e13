// Each slider moves with its box. The box holds the plan, so an exact value can be typed too.
for (const slider of document.querySelectorAll("[data-slides]")) {
  const box = document.getElementById(slider.dataset.slides);
  const follow = () => (slider.value = Number(box.value) || slider.min);
  slider.addEventListener("input", () => (box.value = slider.value));
  box.addEventListener("input", follow);
  follow();
}

// Whichever form is sent takes along what is typed in the others, and the next page has it back.
const forms = [...document.querySelectorAll("[data-keeps-draft]")];
for (const form of forms) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const other of forms.filter((each) => each !== form)) {
      for (const field of other.querySelectorAll("[name]:not(button, [name=csrfmiddlewaretoken])")) {
        formData.append(`${other.elements.form.value}.${field.name}`, field.value);
      }
    }
  });
}
