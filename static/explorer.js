// Plotly's own save button shows only under a mouse, so the explorer offers one for keyboards and tablets.
document.querySelector("[data-save-plot]")?.addEventListener("click", () => {
  window.Plotly?.downloadImage(document.querySelector(".plot"), { format: "svg", filename: "survival" });
});
