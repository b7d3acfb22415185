// Usage: node client.js ADDRESS ITEM COUNT

import { parseError, type CatalogError, type UnknownError } from "./generated/web/errors.js";

declare const process: { argv: string[] };

// With no `default`, this stops compiling when the catalog gains an error.
function advice(error: CatalogError | UnknownError): string {
  switch (error.error) {
    case "OutOfStock":
      return `take ${error.fields.left}, or come back on ${error.fields.restock}`;
    case "BadOrder":
      return error.case === "TooLarge" ? `order at most ${error.fields.most}` : describe(error);
    case "UnknownItem":
    case "SupplierDown":
    case "(unknown)":
      return describe(error);
  }
}

function describe(error: { code: string | null; message: string }): string {
  return `${error.code}: ${error.message}`;
}

const [address, item, count] = process.argv.slice(2);
const response = await fetch(`${address}/orders/${item}?count=${count}`, { method: "POST" });
console.log(response.ok ? "ordered" : advice(parseError(await response.json())));
