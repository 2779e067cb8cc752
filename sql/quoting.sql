--
-- Names and literals that could mislead the code that rewrites remote SQL.
--
\pset format unaligned
\pset tuples_only on

\set home :DBNAME
CREATE DATABASE regress_pxrescan_latin1 TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
CREATE DATABASE regress_pxrescan_euc_jp TEMPLATE template0 ENCODING 'EUC_JP' LOCALE 'C';

-- The same table, to be made in each encoding.  Some of its names are pxrescan's own.
SELECT $script$
  CREATE SCHEMA "odd $1";
  CREATE TABLE "odd $1"."it's ""§"" -- /*" ("$1" int, "a'b\" text, "px n" int, c1 int, "px 1" int);
  INSERT INTO "odd $1"."it's ""§"" -- /*"
  SELECT n, word, n * 10, n * 100, -n
  FROM unnest(ARRAY['$1', 'it''s $2', '\', '\'' $1 "', '-- $1', '/* $1', '$$ $1', '§\×$1']) WITH ORDINALITY w(word, n);
$script$ AS remote_script, $script$
  CREATE SCHEMA imported;
  IMPORT FOREIGN SCHEMA "odd $1" FROM SERVER quoted INTO imported;
  ALTER TABLE imported."it's ""§"" -- /*" RENAME TO odd;
  CREATE TEMP VIEW trial AS
  SELECT n, (SELECT "a'b\" FROM imported.odd WHERE "$1" = n) AS by_number,
    (SELECT "px n" + c1 + "px 1" FROM imported.odd
     WHERE "a'b\" IN ('$1', 'it''s $2', '\', '\'' $1 "', '-- $1', '/* $1', '$$ $1', '§\×$1')
       AND "a'b\" <> '\' AND "$1" = n AND "a'b\" <> '\'' $1 "' AND "px n" > n) AS past_literals,
    (SELECT "$1" FROM imported.odd WHERE "a'b\" = word) AS by_word
  FROM unnest(ARRAY['$1', 'it''s $2', '\', '\'' $1 "', '-- $1', '/* $1', '$$ $1', '§\×$1']) WITH ORDINALITY w(word, n);
$script$ AS local_script \gset

:remote_script
\c regress_pxrescan_latin1
SET client_encoding = UTF8;
:remote_script
\c regress_pxrescan_euc_jp
SET client_encoding = UTF8;
:remote_script

-- EUC_JP here, and UTF8 on the shard.
SET client_min_messages = error;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION pxrescan;
SET pxrescan.enable_pull = off;
CREATE SERVER quoted FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'home');
CREATE USER MAPPING FOR CURRENT_USER SERVER quoted OPTIONS (user :'USER');
:local_script
TABLE trial;
SELECT keys_sent, fallbacks FROM pxrescan_stats;

-- UTF8 here, and LATIN1 on the shard.
\c :home
LOAD 'pxrescan';
CREATE SERVER quoted FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname 'regress_pxrescan_latin1');
CREATE USER MAPPING FOR CURRENT_USER SERVER quoted OPTIONS (user :'USER');
:local_script
TABLE trial;
SELECT compare('TABLE trial');

-- A key that the shard's encoding lacks fails only if it is reached.
\set query 'SELECT * FROM unnest(ARRAY[''×'', ''$1'', ''€'']) word WHERE EXISTS (SELECT FROM imported.odd WHERE "a''b\\" = word OFFSET 0)'
SELECT compare(:'query');
SELECT compare(:'query' || ' LIMIT 1');

-- Ten parameters and more: $1 is not the start of $10.
SELECT compare(format('SELECT (SELECT count(*) FROM products WHERE id = v.c1 AND %s) FROM (SELECT %s FROM customers OFFSET 0) v',
                      string_agg(format('category <> v.c%s', i), ' AND ') FILTER (WHERE i > 1),
                      string_agg(format('id + %s * region AS c%s', i - 1, i), ', ')))
FROM generate_series(1, 12) i;

DROP SERVER quoted CASCADE;
DROP DATABASE regress_pxrescan_latin1 WITH (FORCE);
DROP DATABASE regress_pxrescan_euc_jp WITH (FORCE);
