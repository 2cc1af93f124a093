"use strict";

// A click on a title sorts by that column. Figures sort by value, and empty cells go last either way.
const collator = new Intl.Collator("en", { numeric: true });
function sortBy(title) {
  const body = title.closest("table").tBodies[0];
  const sign = title.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of title.parentElement.cells) other.removeAttribute("aria-sort");
  title.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = title.classList.contains("right");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[title.cellIndex];
    const key = numeric ? parseFloat(cell.dataset.value) : cell.textContent;
    return { row, key, empty: numeric ? Number.isNaN(key) : key === "" };
  });
  keyed.sort((a, b) => a.empty - b.empty || sign * (numeric ? a.key - b.key : collator.compare(a.key, b.key)));
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}
for (const title of document.querySelectorAll("th")) {
  title.tabIndex = 0;
  title.addEventListener("click", () => sortBy(title));
  title.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(title));
}

// The filter keeps the rows of its section that hold every word.
for (const filter of document.querySelectorAll("input[type=search]")) {
  filter.addEventListener("input", () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of filter.closest("section").querySelectorAll("tbody tr")) {
      const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
}
