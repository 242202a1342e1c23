-- 1,000 rows, in SQL that both databases take.
create table customers (id int primary key, email varchar(100) not null unique, name varchar(100), token char(32) unique);
create table orders (
  id bigint primary key, customer_id int not null, ref varchar(20) not null unique, total int check (total > 0),
  placed date, note text, foreign key (customer_id) references customers (id)
);
create index of_customer on orders (customer_id, placed);
create table order_lines (
  order_id bigint, place int, product varchar(40), primary key (order_id, place), foreign key (order_id) references orders (id)
);
create index of_product on order_lines (product);
insert into customers with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 100)
select n, concat('user', n, '@example.com'), concat('User ', n), md5(concat(n)) from numbers;
insert into orders with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 300)
select n, n % 100 + 1, concat('R-', n), n, date '2024-01-01', repeat('note ', 20) from numbers;
insert into order_lines select id, place, concat('product ', id % 37) from orders, (select 1 as place union select 2) places;
