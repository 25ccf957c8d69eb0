import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const PAGES = new Map([
  ["/", { file: "index.html", type: "text/html" }],
  ["/cart.mjs", { file: "cart.mjs", type: "text/javascript" }],
]);

createServer(async (request, response) => {
  const page = PAGES.get(request.url ?? "");
  if (!page) return void response.writeHead(404).end();
  const content = await readFile(new URL(`public/${page.file}`, import.meta.url));
  response.writeHead(200, { "content-type": `${page.type}; charset=utf-8` }).end(content);
}).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
