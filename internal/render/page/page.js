"use strict";

// The number of rows that a collapsed table shows.
const collapsedRowCount = 15;

// onPrintChange calls listener with true before the page is printed, and with false afterwards.
function onPrintChange(listener) {
  addEventListener("beforeprint", () => listener(true));
  addEventListener("afterprint", () => listener(false));
  matchMedia("print").onchange = event => listener(event.matches);
}

function addTableControls(container) {
  const body = container.querySelector("tbody");
  const headings = [...container.querySelectorAll("th")];
  const rows = [...body.rows].map(row => ({ row, text: [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase() }));
  const filterInput = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  const toggleButton = document.createElement("button");
  const footer = container.querySelector("tfoot");
  let isExpanded = false;
  let isPrinting = false;

  // Hidden rows are removed from the document, which keeps tables with thousands of rows fast.
  function renderRows() {
    const words = filterInput.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matching = rows.filter(({ text }) => words.every(word => text.includes(word)));
    const fragment = document.createDocumentFragment();
    body.replaceChildren();
    for (const { row } of isExpanded || isPrinting ? matching : matching.slice(0, collapsedRowCount)) fragment.append(row);
    body.append(fragment);
    toggleButton.hidden = matching.length <= collapsedRowCount;
    toggleButton.textContent = isExpanded ? "Show fewer" : `Show all ${matching.length.toLocaleString("en")}`;
    if (footer) footer.hidden = words.length > 0;
  }

  function sortByColumn(heading, column) {
    const isNumeric = rows.every(({ row }) => "sortKey" in row.cells[column].dataset);
    const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : !isNumeric;
    const compareText = new Intl.Collator("en", { numeric: true }).compare;
    for (const entry of rows) {
      const cell = entry.row.cells[column];
      entry.key = isNumeric ? Number(cell.dataset.sortKey) : cell.textContent;
    }
    rows.sort((a, b) => (isAscending ? 1 : -1) * (isNumeric ? a.key - b.key : compareText(a.key, b.key)));
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = isAscending ? "ascending" : "descending";
    renderRows();
  }

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.onclick = () => sortByColumn(heading, column);
  });
  if (rows.length > collapsedRowCount) {
    filterInput.oninput = renderRows;
    toggleButton.onclick = () => {
      isExpanded = !isExpanded;
      renderRows();
    };
    onPrintChange(value => {
      isPrinting = value;
      renderRows();
    });
    container.prepend(filterInput);
    container.append(toggleButton);
    renderRows();
  }
}

document.querySelectorAll(".table").forEach(addTableControls);

// A chart is one tab stop, within which the arrow keys move. The caption shows the bar that has the focus or the pointer.
function addChartControls(figure) {
  const bars = [...figure.querySelector(".bars").children];
  const showValue = event => { figure.querySelector("output").value = event.target.closest("[title]")?.title ?? ""; };
  const setTabStop = target => bars.forEach(bar => { bar.tabIndex = bar === target ? 0 : -1; });
  setTabStop(bars[0]);
  figure.onpointerover = showValue;
  figure.addEventListener("focusin", event => {
    setTabStop(event.target);
    showValue(event);
  });
  figure.onkeydown = event => {
    const index = bars.indexOf(event.target);
    const next = bars[{ ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: bars.length - 1 }[event.key]];
    if (next && !event.altKey && !event.metaKey) {
      event.preventDefault();
      next.focus();
    }
  };
}

document.querySelectorAll("figure").forEach(addChartControls);
