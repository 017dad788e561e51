// One figure at a time, so that the page can be read while the later ones are drawn.
(async () => {
  for (const plot of document.querySelectorAll(".plot")) {
    const figure = plot.closest("figure");
    const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
    await Plotly.newPlot(plot, data, layout, { ...CONFIG, responsive: true });
    const filename = `${figure.closest("[data-stem]").dataset.stem}-${figure.dataset.name}`;
    figure.querySelector("button").onclick = () =>
      Plotly.downloadImage(plot, { format: "svg", filename, width: null, height: null });
    await new Promise((resume) => setTimeout(resume));
  }
})();
