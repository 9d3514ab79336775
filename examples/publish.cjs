// Publishes a synthetic review to Redis. Needs `npm install redis`.
const { createClient } = require("redis");

const review = { id: "r-1", source: "node", subject: "hotel-42", text: "部屋は清潔でしたが、朝食が冷めていました。" };

async function main() {
  const client = await createClient({ url: process.env.HYOBAN_BROKER_URL }).connect();
  await client.xAdd("hyoban:inbox", "*", { json: JSON.stringify(review) });
  await client.close();
}

main();
