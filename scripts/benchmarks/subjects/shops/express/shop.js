// A shop on Express and Sequelize.
const express = require("express");
const { DataTypes, Sequelize } = require("sequelize");

const { DATABASE_URL, FAULT, RATES_URL, RECEIPT_MS } = process.env;
const sequelize = new Sequelize(DATABASE_URL, {
  logging: false,
  define: { timestamps: false, underscored: true },
  pool: FAULT === "pool" ? { max: 2 } : {},
});
const Customer = sequelize.define("customer", { name: DataTypes.STRING });
const Order = sequelize.define("order", { reference: DataTypes.STRING, cents: DataTypes.INTEGER });
const Product = sequelize.define("product", { stock: DataTypes.INTEGER });
const Payment = sequelize.define("payment", { productId: DataTypes.INTEGER, cents: DataTypes.INTEGER });
Order.belongsTo(Customer);

async function price() {
  const reply = await fetch(`${RATES_URL}/rates`);
  return Math.round(1000 * (await reply.json()).eur);
}

function renderReceipt() {
  const before = process.cpuUsage();
  let text = "";
  for (let used = 0; used < RECEIPT_MS * 1000; ) {
    for (let line = 0; line < 200; line++) text = (line * Math.random()).toFixed(2);
    const { user, system } = process.cpuUsage(before);
    used = user + system;
  }
  return text;
}

async function latestOrders() {
  const order = [["id", "DESC"]];
  if (FAULT === "many_rows") return (await Order.findAll({ order, include: Customer })).slice(0, 20);
  if (FAULT !== "repeated_call") return Order.findAll({ order, include: Customer, limit: 20 });
  const orders = await Order.findAll({ order, limit: 20 });
  for (const each of orders) each.customer = await each.getCustomer();
  return orders;
}

const app = express();
const json = (handler) => (request, response, next) => handler(request.params).then((body) => response.json(body), next);

app.get(
  "/orders",
  json(async () => ({ orders: (await latestOrders()).map(({ id, customer }) => ({ id, customer: customer.name })) })),
);

app.get(
  "/orders/:reference",
  json(async ({ reference }) => {
    const { id, cents } = await Order.findOne({ where: { reference } });
    return { id, cents, receipt: FAULT === "cpu" ? renderReceipt() : null };
  }),
);

app.post(
  "/checkout/:productId",
  json(async ({ productId }) => {
    const cents = FAULT === "pool" ? null : await price();
    return sequelize.transaction(async (transaction) => {
      const product = await Product.findByPk(productId, { transaction, lock: true });
      const payment = await Payment.create({ productId, cents: cents ?? (await price()) }, { transaction });
      await product.decrement("stock", { transaction });
      return { payment: payment.id };
    });
  }),
);

app.listen(Number(process.argv[2]), "127.0.0.1");
