// Usage: node client.js ADDRESS ITEM QUERY

import { order } from "./orders.js";

declare const process: { argv: string[] };

const [address, item, query] = process.argv.slice(2);
console.log(await order(address, item, query));
