--
-- pxrescan.exclude_servers and pxrescan.exclude_tables.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

\set single 'SELECT * FROM customers JOIN products USING (id)'
\set sharded 'SELECT (SELECT count(*) FROM orders WHERE customer_id = c.id) FROM customers c'
PREPARE prepared AS :single;
SELECT counters('EXECUTE prepared');

SET pxrescan.exclude_servers = east;
SELECT count(*) FROM counters('EXECUTE prepared');
SELECT compare(:'single');
SELECT compare(:'sharded');
SET pxrescan.exclude_servers = 'WEST';
SELECT compare(:'single');
SET pxrescan.exclude_servers = east, west;
SELECT compare(:'sharded');
RESET pxrescan.exclude_servers;

SET pxrescan.exclude_tables = products;
SELECT compare(:'single');
SELECT compare(:'sharded');
SET pxrescan.exclude_tables = 'remote.products';
SELECT compare(:'single');

-- A parent covers its partitions, but not the other way round.
SET pxrescan.exclude_tables = 'public.orders';
SELECT compare(:'sharded');
SELECT compare($$ SELECT * FROM customers c JOIN orders_1 o ON o.customer_id = c.id $$);
SET pxrescan.exclude_tables = orders_1;
SELECT compare(:'sharded');

-- Names that match nothing.
SET pxrescan.exclude_servers = 'east, "East"';
SET pxrescan.exclude_tables = 'products, public.prodcts';
SELECT object, status, detail FROM pxrescan_check() WHERE topic = 'setting';

SET pxrescan.exclude_servers = 'public.east';
SET pxrescan.exclude_tables = '"unclosed';

CREATE ROLE regress_px_user;
SET ROLE regress_px_user;
SET pxrescan.exclude_servers = '';
SET pxrescan.exclude_tables = '';
RESET ROLE;
DROP ROLE regress_px_user;
