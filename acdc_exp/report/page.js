// Tables sort by the heading that is clicked. Cells without a number go last.
for (const heading of document.querySelectorAll("th")) {
  const sort = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const number = (row) => (heading.cellIndex ? parseFloat(text(row).replace("<", "")) : NaN);
    const order = (a, b) =>
      isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b) || text(a).localeCompare(text(b)));
    body.append(...[...body.rows].sort(order));
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  };
  heading.tabIndex = 0;
  heading.onclick = sort;
  heading.onkeydown = (event) => event.key === "Enter" && sort();
}

// A viewer shows two pictures of one image, divided by a slider. Zoom follows the pointer.
for (const viewer of document.querySelectorAll(".viewer")) {
  const images = JSON.parse(viewer.dataset.images);
  const [which, ...sides] = viewer.querySelectorAll("select");
  const [split, zoom] = viewer.querySelectorAll("input");
  const stage = viewer.querySelector(".stage");
  const show = () => {
    sides.forEach((side, k) => (stage.querySelectorAll("img")[k].src = images[which.value].panels[side.value].src));
  };
  const choose = () => {
    const { panels } = images[which.value];
    sides.forEach((side, k) => {
      const kept = side.value;
      side.replaceChildren(...panels.map((panel, index) => new Option(panel.label, index)));
      side.value = kept && kept < panels.length ? kept : Math.max(panels.length - 2 + k, 0);
    });
    show();
  };
  which.append(...images.map((image, index) => new Option(image.name, index)));
  which.onchange = choose;
  sides.forEach((side) => (side.onchange = show));
  split.oninput = () => stage.style.setProperty("--split", `${split.value}%`);
  zoom.oninput = () => stage.style.setProperty("--zoom", zoom.value);
  stage.onpointermove = ({ clientX, clientY }) => {
    const box = stage.getBoundingClientRect();
    stage.style.setProperty("--at", `${clientX - box.left}px ${clientY - box.top}px`);
  };
  choose();
}
