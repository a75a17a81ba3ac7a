// Charts in hidden panels have no width yet, so they are drawn when their panel is first shown.
function drawCharts() {
  for (const source of document.querySelectorAll(".chart > script")) {
    const chart = source.parentElement;
    if (!chart.offsetParent) continue;
    const { data, layout } = JSON.parse(source.textContent);
    source.remove();
    Plotly.newPlot(chart, data, layout, {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
      toImageButtonOptions: { format: "svg" },
    });
  }
}

document.getElementById("panel")?.addEventListener("change", ({ target }) => {
  document.querySelectorAll(".panel").forEach((panel, i) => (panel.hidden = i !== target.selectedIndex));
  drawCharts();
});
drawCharts();
