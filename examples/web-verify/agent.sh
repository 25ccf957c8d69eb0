#!/bin/sh
# Stands in for a model in all three roles, so that the example needs no key and costs nothing.
set -eu

case $LOOPS_ROLE in
orchestrator)
  loops report pick cart-total "Customers are undercharged. Start at public/cart.mjs."
  ;;
executor)
  sed 's/Number(item.dataset.price))/Number(item.dataset.price) * Number(item.value))/' \
    public/cart.mjs >"$TMPDIR/cart.mjs"
  cp "$TMPDIR/cart.mjs" public/cart.mjs
  loops report summary "The total ignored quantities. Each price is now multiplied by its quantity."
  ;;
verifier)
  cat >e2e/empty-cart.mjs <<'SCENARIO'
export default async function (page) {
  for (const item of await page.getByRole("spinbutton").all()) await item.fill("");
  await page.getByText("$0", { exact: true }).waitFor();
}
SCENARIO
  if "$LOOPS_DIR/scripts/check" empty-cart; then
    loops report verdict pass "I also cleared both quantities, and the total went to zero."
  else
    loops report verdict fail "With both quantities cleared, the total is not zero."
  fi
  ;;
esac
loops report cost 0
