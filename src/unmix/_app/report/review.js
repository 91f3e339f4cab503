// Marking components, and saving the table. All that the page shows is there without this.
"use strict";
const bar = document.getElementById("review");
const [header, ...rows] = JSON.parse(bar.dataset.rows);
const status = header.indexOf("status");
const applied = rows.map(row => row[status]);
let saved = applied.join();

const statuses = () => rows.map(row => row[status]);

function show() {
  for (const box of document.querySelectorAll("input[data-component]")) {
    const number = Number(box.dataset.component), part = box.closest(".tile, .card");
    box.checked = rows[number][status] === "bad";
    part.classList.toggle("bad", box.checked);
    part.classList.toggle("changed", rows[number][status] !== applied[number]);
  }
  const bad = statuses().filter(word => word === "bad").length;
  const changed = statuses().filter((word, number) => word !== applied[number]).length;
  document.getElementById("tally").textContent = `${bad} of ${rows.length} marked bad, ${changed} changed.`;
  document.getElementById("saved").hidden = !bar.dataset.downloaded || statuses().join() !== saved;
}

document.addEventListener("change", ({target}) => {
  rows[target.dataset.component][status] = target.checked ? "bad" : "good";
  show();
});

document.getElementById("undo").addEventListener("click", () => {
  rows.forEach((row, number) => row[status] = applied[number]);
  show();
});

document.getElementById("save").addEventListener("click", () => {
  const text = [header, ...rows].map(row => row.join("\t") + "\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], {type: "text/tab-separated-values"}));
  link.download = bar.dataset.name;
  link.click();
  saved = statuses().join();
  bar.dataset.downloaded = "yes";
  show();
});

addEventListener("beforeunload", event => {
  if (statuses().join() !== saved) event.preventDefault();
});

document.body.classList.add("scripted");
show();
