--
-- Inner sides that are whole plans, and what is pushed down for each key.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

SELECT c.id, o.id, o.placed FROM customers c
LEFT JOIN LATERAL (SELECT * FROM orders WHERE customer_id = c.id ORDER BY placed DESC LIMIT 2) o ON true
WHERE c.id BETWEEN 4 AND 6 ORDER BY 1, 2;
SELECT keys_sent();

-- 20 of the 24 customers have orders, 50 in all.  Only the latest of each is moved.
\set query 'SELECT c.id, o.id FROM customers c, LATERAL (SELECT * FROM orders WHERE customer_id = c.id ORDER BY placed DESC LIMIT 1) o'
SELECT compare(:'query'), counters(:'query');

-- Each of these categories has 5 products.
\set query 'SELECT c.id, p.id FROM customers c, LATERAL (SELECT * FROM products WHERE category = c.id ORDER BY id DESC LIMIT 2) p'
SELECT compare(:'query'), counters(:'query');
\set query 'SELECT c.id, p.id FROM customers c, LATERAL (SELECT * FROM products WHERE category = c.id ORDER BY id LIMIT 1 OFFSET 2) p'
SELECT compare(:'query');
\set query 'SELECT c.id, p.* FROM customers c, LATERAL (SELECT count(*), sum(price) FROM products WHERE category = c.id) p'
SELECT compare(:'query'), counters(:'query');
\set query 'SELECT id, EXISTS (SELECT FROM products WHERE category = c.id) FROM customers c'
SELECT compare(:'query'), counters(:'query');

-- No bound may be sent below a local filter, WITH TIES or DISTINCT.
SELECT compare($$ SELECT c.id, o.id FROM customers c, LATERAL (SELECT * FROM orders WHERE customer_id = c.id
                  AND quantity::text = '1' ORDER BY placed DESC LIMIT 1) o $$);
SELECT compare($$ SELECT c.id, o.id FROM customers c, LATERAL (SELECT * FROM orders WHERE customer_id = c.id
                  ORDER BY quantity / 3 FETCH FIRST 1 ROW WITH TIES) o $$);
SELECT compare($$ SELECT c.id, o.* FROM customers c, LATERAL (SELECT DISTINCT quantity / 3 FROM orders
                  WHERE customer_id = c.id ORDER BY 1 LIMIT 2) o $$);

-- The limit comes from the driving row.
SELECT compare($$ SELECT c.id, p.id FROM customers c,
                  LATERAL (SELECT * FROM products WHERE category = c.id ORDER BY id LIMIT c.region) p $$);

-- The first rows among several partitions.
SELECT compare($$ SELECT c.id, o.id FROM customers c,
                  LATERAL (SELECT * FROM orders WHERE product_id = c.id + 500 ORDER BY id DESC LIMIT 2) o $$);

-- Grouping, a window, UNION ALL, and a join that postgres_fdw pushes down.
SELECT compare($$ SELECT c.id, o.* FROM customers c,
                  LATERAL (SELECT quantity % 2, count(*) FROM orders WHERE customer_id = c.id GROUP BY 1) o $$);
SELECT compare($$ SELECT c.id, o.* FROM customers c,
                  LATERAL (SELECT id, rank() OVER (ORDER BY placed) FROM orders WHERE customer_id = c.id) o $$);
SELECT compare($$ SELECT c.id, u.* FROM customers c,
                  LATERAL (SELECT id FROM orders WHERE customer_id = c.id UNION ALL
                           SELECT id FROM products WHERE id = c.favourite OFFSET 0) u $$);
SELECT compare($$ SELECT c.id, (SELECT max(b.name) FROM products a JOIN products b ON b.id = a.category WHERE a.id = c.favourite)
                  FROM customers c $$);

-- A page with two embeds.  Each gives one row, so the LIMIT is sure to need five driving rows.
SELECT $$ SELECT c.id, a.names, b.total FROM customers c
          LEFT JOIN LATERAL (SELECT json_agg(name ORDER BY id)::text AS names FROM products WHERE category = c.id) a ON true
          LEFT JOIN LATERAL (SELECT sum(quantity) AS total FROM orders WHERE customer_id = c.id) b ON true
          WHERE c.name ~ 'customer' LIMIT 5 $$ AS page \gset
SELECT compare(:'page', true);
SELECT counters(:'page', 'Batches', 'Keys Sent');
