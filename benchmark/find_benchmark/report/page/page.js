for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table"), numeric = heading.classList.contains("number");
    const previous = heading.getAttribute("aria-sort");
    const sign = previous ? (previous === "ascending" ? -1 : 1) : Number(heading.dataset.first);
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const rows = [...table.tBodies[0].rows].sort((first, second) => {
      const [a, b] = [first, second].map(row => row.cells[heading.cellIndex]);
      if (!numeric) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a.dataset.value, b.dataset.value];
      return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : sign * (x - y);
    });
    table.tBodies[0].append(...rows);
  });
}

// Selecting a name in a legend brings its lines to the fore; selecting it again shows all.
for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    const charts = button.closest(".curves"), chosen = button.getAttribute("aria-pressed") !== "true";
    for (const other of charts.querySelectorAll("button")) other.setAttribute("aria-pressed", chosen && other === button);
    for (const line of charts.querySelectorAll("[data-line]")) {
      line.classList.toggle("faint", chosen && line.dataset.line !== button.dataset.line);
    }
  });
}

// The narrower of A4 and Letter has 960 px across. A table's width on the screen is more than it needs in print.
for (const table of document.querySelectorAll("table")) table.style.setProperty("--fit", Math.min(1, 960 / table.offsetWidth));
