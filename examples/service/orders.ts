// For Node and for a browser.

import { CatalogException, isOrderError, readError, type OrderError } from "./generated/web/errors.js";

// With no `default`, this stops compiling when the category gains an error.
function advice(error: OrderError): string {
  switch (error.error) {
    case "OutOfStock":
      return `${error.message}; come back in ${error.fields.days} days`;
    case "BadAddress":
      return `mend ${error.fields.violations.map((each) => each.part).join(", ")}`;
    case "BadOrder":
      if (error.case === "TooLarge") return `order at most ${error.fields.most}`;
      return `${error.code}: ${error.message}`;
    case "UnknownItem":
      return `${error.code}: ${error.message}`;
  }
}

/** Says what the customer can do, and throws where they can do nothing. */
export async function order(address: string, item: string, query: string): Promise<string> {
  const response = await fetch(`${address}/orders/${item}?${query}`, { method: "POST" });
  if (response.ok) return "ordered";
  const error = await readError(response);
  if (isOrderError(error)) return advice(error);
  if (error.retryable) return `${error.message}; try again`;
  throw new CatalogException(error);
}
