-- Loads, indexes, joins, groups and updates a small shop's orders.
create table customers(id integer primary key, name text, city text);
create table orders(id integer primary key, customer integer, amount real, note text);
insert into customers select value, 'customer ' || value, 'city ' || (value % 97) from generate_series(1, 10000);
insert into orders select value, value * 7919 % 10000 + 1, value % 1000 / 10.0, printf('order %d of batch %d', value, value % 313)
    from generate_series(1, 100000);
create index orders_by_customer on orders(customer);
create index orders_by_note on orders(note);
select city, count(*), sum(amount) from orders join customers on customers.id = customer group by city order by 3 desc limit 5;
update orders set note = upper(note) where id % 5 = 0;
select count(distinct substr(note, 7)) from orders where note like '%batch 1%';
delete from orders where amount < 20;
