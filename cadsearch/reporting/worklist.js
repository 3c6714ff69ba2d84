// Shows the one patient whose whole id was typed, so that 54 does not also find 154.
const form = document.getElementById("look-up");
const plain = (id) => id.normalize("NFC").trim().toLowerCase();
const entries = [...document.querySelectorAll("section tbody")];
const ids = entries.map((entry) => plain(entry.querySelector("bdi").textContent));

form.hidden = false;
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  const typed = form.elements.patient.value;
  const found = entries.filter((_, place) => ids[place] === plain(typed));
  const table = form.querySelector("table");
  table.replaceChildren(table.tHead, ...found.map((entry) => entry.cloneNode(true)));
  table.hidden = !found.length;
  form.elements.answer.value =
    found.length || !plain(typed) ? "" : `Nobody here has the id ${typed}, so they are not cleared.`;
});
