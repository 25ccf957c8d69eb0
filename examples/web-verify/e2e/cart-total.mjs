import assert from "node:assert/strict";

/** @param {import("playwright-core").Page} page */
export default async function (page) {
  await page.getByLabel("Sencha").fill("3");
  const total = await page.getByRole("status").textContent();
  assert.equal(total, "$66", `three teas and a teapot cost $66, and the cart says ${total}`);
}
