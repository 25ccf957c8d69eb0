const items = [...document.querySelectorAll("input")];

function showTotal() {
  const costs = items.map((item) => Number(item.dataset.price));
  const total = costs.reduce((sum, cost) => sum + cost, 0);
  document.querySelector("output")?.replaceChildren(`$${total}`);
}

document.addEventListener("input", showTotal);
showTotal();
