--
-- A join of a local and a foreign table that is itself run for each row of another.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TEMP TABLE labels (id int PRIMARY KEY, product_id int);
INSERT INTO labels SELECT i, i * 7 % 5000 FROM generate_series(1, 5000) i;
ANALYZE labels;
CREATE TEMP VIEW labelled AS SELECT l.id, p.name FROM labels l JOIN products p ON p.id = l.product_id;

-- The local side is run ahead for the outer rows, so all their keys go in one batch.
SELECT compare(query), counters(query, 'Batches', 'Keys Sent') FROM unnest(ARRAY[
  'SELECT c.id, v.name FROM customers c LEFT JOIN labelled v ON v.id = c.favourite',
  'SELECT c.id, v.name FROM customers c, LATERAL (SELECT * FROM labelled WHERE id = c.id LIMIT 1) v',
  'SELECT (SELECT max(name) FROM labelled WHERE id = c.id) FROM customers c',
  'SELECT (SELECT (SELECT name FROM products WHERE id = l.product_id) FROM labels l WHERE l.id = c.id) FROM customers c',
  'SELECT CASE WHEN id <= 5 THEN (SELECT name FROM labelled WHERE id = c.id) END FROM customers c']) query;

-- A row on which that side fails raises its error only when it is reached.
\set query 'SELECT (SELECT max(p.name) FROM labels l JOIN products p ON p.id = l.product_id WHERE l.id = c.id AND 100 / (l.product_id - 70) < 999) FROM customers c '
SELECT compare(:'query' || 'WHERE id <= 9'), compare(:'query' || 'LIMIT 9'), compare(:'query');

-- Outer rows that may not be read ahead leave a batch for each.
CREATE TEMP SEQUENCE turns;
\set query 'SELECT (SELECT max(name) FROM labelled WHERE id = c.id) FROM customers c WHERE nextval(''turns'') > 0'
SELECT compare(:'query'), counters(:'query', 'Batches');
