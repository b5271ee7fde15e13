// Sends a file as soon as it is dropped or chosen, unless it is too large to be taken.
(() => {
  const input = document.querySelector(".drop input");
  const status = document.getElementById("drop-status");
  const highlight = (over) => () => input.parentElement.classList.toggle("over", over);

  input.addEventListener("dragenter", highlight(true));
  input.addEventListener("dragleave", highlight(false));
  input.addEventListener("change", () => {
    const [file] = input.files;
    if (!file) return;
    const tooLarge = file.size > input.dataset.mostBytes;
    status.textContent = tooLarge ? input.dataset.tooLarge : "Uploading…";
    status.className = tooLarge ? "notice danger" : "note";
    if (!tooLarge) input.form.requestSubmit();
  });
})();
