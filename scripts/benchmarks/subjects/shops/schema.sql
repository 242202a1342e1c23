-- The same tables for PostgreSQL and MySQL. The index on orders.reference is a later migration.
create table customers (id integer primary key, name varchar(80) not null);
create table orders (
  id integer primary key,
  customer_id integer not null,
  reference varchar(20) not null,
  cents integer not null,
  foreign key (customer_id) references customers (id)
);
create table products (id integer primary key, stock integer not null);
create table payments (id serial primary key, product_id integer not null, cents integer not null);
