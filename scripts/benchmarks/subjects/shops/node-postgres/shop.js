// The shop's order page on Express and a pool of node-postgres.
const express = require("express");
const { Pool } = require("pg");

const pool = new Pool({ connectionString: process.env.DATABASE_URL });
if (process.env.FAULT !== "no_error_handler") pool.on("error", (error) => console.error(error.message));

const app = express();
app.get("/", (request, response) => response.json({}));
app.get("/orders/:reference", (request, response, next) =>
  pool
    .query("select id, cents from orders where reference = $1", [request.params.reference])
    .then(({ rows }) => response.json(rows[0]), next),
);
app.listen(Number(process.argv[2]), "127.0.0.1");
