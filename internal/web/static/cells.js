// @ts-check
// Moves the focus among a stage's cells, of which only one is a stop for Tab.

document.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  const cell = event.target;
  if (!(cell instanceof HTMLElement) || !cell.parentElement?.matches(".cells") || event.altKey || event.metaKey) return;
  const cells = [...cell.parentElement.children];
  const at = cells.indexOf(cell);
  const row = getComputedStyle(cell.parentElement).gridTemplateColumns.split(" ").length;
  /** @type {Record<string, number>} */
  const places = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row, Home: 0, End: cells.length - 1 };
  const next = cells[places[event.key]];
  if (event.key in places) event.preventDefault();
  if (!(next instanceof HTMLElement)) return;
  cell.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});
