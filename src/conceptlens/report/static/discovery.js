const filter = document.getElementById("filter");

function showClasses(text) {
  filter.value = text;
  for (const card of document.querySelectorAll(".class")) {
    card.hidden = !card.dataset.name.toLowerCase().includes(text.trim().toLowerCase());
  }
}

if (filter) {
  filter.addEventListener("input", () => showClasses(filter.value));
  // A link cannot lead to a class that the filter hides.
  for (const link of document.querySelectorAll('a[href^="#class-"]')) {
    link.addEventListener("click", () => showClasses(""));
  }
}
