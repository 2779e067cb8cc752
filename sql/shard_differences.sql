--
-- A condition moves to the other server only if it means the same there.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- The shard is a database of its own, with another encoding, other OIDs, and types
-- that share only their names with ours.
\set home :DBNAME
CREATE DATABASE regress_px_abroad TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
\c regress_px_abroad
SET debug_discard_caches = 0;
CREATE TYPE grade AS ENUM ('bronze', 'gold', 'silver');
CREATE TYPE suit AS ENUM ('clubs', 'hearts');
CREATE TYPE side AS ENUM ('left', 'right');
CREATE TABLE medals AS
SELECT i AS id, 'medal ' || i AS name, i * 20000 AS serial, i + 0.125 AS weight, 'grade'::regtype AS kind,
       (enum_range(NULL::grade))[least(i, 3)] AS grade, (enum_range(NULL::suit))[least(i, 2)] AS suit,
       (enum_range(NULL::side))[least(i, 2)] AS side
FROM generate_series(1, 2000) i;
CREATE INDEX ON medals (id);
CREATE INDEX ON medals (name);
CREATE INDEX ON medals (serial);
ANALYZE medals;
\c :home
LOAD 'pxrescan';

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- postgres_fdw sends these types, because they belong to an extension that the shard has.
CREATE TYPE grade AS ENUM ('bronze', 'silver', 'gold');
CREATE TYPE suit AS ENUM ('clubs', 'hearts', 'spades');
CREATE TYPE side AS ENUM ('left', 'right');
ALTER EXTENSION postgres_fdw ADD TYPE grade;
ALTER EXTENSION postgres_fdw ADD TYPE suit;
ALTER EXTENSION postgres_fdw ADD TYPE side;
CREATE SERVER abroad FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname 'regress_px_abroad', extensions 'postgres_fdw',
           options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER abroad OPTIONS (user :'USER');
CREATE FOREIGN TABLE medals (id int, name text, serial bigint, weight numeric(8, 1), kind regtype,
                             grade grade, suit suit, side side) SERVER abroad;
CREATE FOREIGN TABLE small_medals (name text, serial smallint) SERVER abroad OPTIONS (table_name 'medals');
ANALYZE medals;
CREATE TEMP TABLE claims (id int, name text, grade text, suit text, side text, kind regtype);
INSERT INTO claims VALUES (1, 'medal 1', 'silver', 'clubs', 'left', 'grade'),
                          (2, U&'medal \2161', 'silver', 'spades', 'left', 'suit'),
                          (3, 'medal 3', 'gold', 'hearts', 'right', 'grade');
ANALYZE claims;

-- Compares a query whose plan is made in hope, and then one that knows the table.
CREATE FUNCTION pg_temp.twice(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT pxrescan_forget();
  SELECT compare(query) FROM generate_series(1, 2);
$$;

-- Stock cannot send a cast from text, so it compares by our order of the labels, and
-- a label that the shard lacks matches nothing.  Even the same enum stays here, as the
-- encodings differ.
SELECT pg_temp.twice($$ SELECT id, (SELECT count(name) FROM medals WHERE grade <= c.grade::grade) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT count(name) FROM medals WHERE id = c.id AND grade > c.grade::grade) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT min(id) FROM medals WHERE id < 9 AND suit = c.suit::suit) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT c.id, m.id FROM claims c JOIN medals m ON m.id = c.id AND m.suit = c.suit::suit $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT min(id) FROM medals WHERE id < 9 AND side > c.side::side) FROM claims c $$);

-- Stock sends this label, and fails on it though no row has the other key.
CREATE TEMP TABLE bids AS SELECT -1 AS id, 'spades'::suit AS suit;
SELECT compare($$ SELECT (SELECT name FROM medals WHERE id = b.id AND suit = b.suit) FROM bids b $$);

-- A regtype goes by its name, which the shard looks up for itself.
SELECT pg_temp.twice($$ SELECT id, ARRAY(SELECT id FROM medals WHERE id < 3 AND kind = c.kind ORDER BY id) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT name FROM medals WHERE id = c.id AND kind = c.kind) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT c.id, m.name FROM claims c JOIN medals m USING (id, kind) $$);

-- An integer of another width will do for an equality, but not for arithmetic.
SELECT pg_temp.twice($$ SELECT c.id, m.name FROM claims c JOIN medals m ON m.serial = c.id * 20000 $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT name FROM medals WHERE serial * serial = concat(c.id * c.id * 4, '00000000')::bigint) FROM claims c $$);
SELECT pg_temp.twice($$ SELECT c.id, m.name FROM claims c JOIN medals m ON m.id = c.id AND m.serial << 16 > c.id $$);

-- Stock does not fetch the key's column, so values too large for its type do no harm.
SELECT compare($$ SELECT id, ARRAY(SELECT name FROM small_medals WHERE serial = c.id * 20000) FROM claims c $$);
SELECT compare($$ SELECT id, ARRAY(SELECT serial FROM small_medals WHERE serial = c.id * 20000) FROM claims c $$);

-- Stock compares the weight on the shard, where it is not rounded, and the name here.
SELECT pg_temp.twice($$ SELECT id, (SELECT count(*) FROM medals WHERE weight = c.id + 0.1 AND name = lower(c.name)) FROM claims c $$);

-- A name that LATIN1 cannot hold matches nothing, unless stock would send it too.
SELECT pg_temp.twice($$ SELECT c.id, m.id FROM claims c LEFT JOIN medals m USING (name) $$);
SELECT pg_temp.twice($$ SELECT id FROM claims WHERE name NOT IN (SELECT name FROM medals) $$);
SELECT pg_temp.twice($$ SELECT id, (SELECT id FROM medals WHERE name = concat(c.name)) FROM claims c $$);
SELECT compare($$ SELECT id, (SELECT id FROM medals WHERE name = c.name) FROM claims c $$);

-- Nor is it sent in a filter, as a label or inside another value.  A number is.
CREATE TYPE coin AS ENUM ('clubs', 'hearts', U&'\20AC');
CREATE FOREIGN TABLE coins (id int, suit coin, name text) SERVER abroad OPTIONS (table_name 'medals');
SELECT set_config('regress.sign', U&'\20AC', false) IS NOT NULL;
SELECT sent($$ SELECT id FROM coins WHERE suit = 'clubs' $$) FROM generate_series(1, 2);
SELECT sent($$ SELECT id FROM coins WHERE (id < 3) = (jsonb_build_array(current_setting('regress.sign')) ? 'a') AND id < 5 $$);
SELECT sent($$ SELECT id FROM coins WHERE id < length(current_setting('regress.sign')) + 2 $$);

SET client_min_messages = error;
DROP SERVER abroad CASCADE;
ALTER EXTENSION postgres_fdw DROP TYPE grade;
ALTER EXTENSION postgres_fdw DROP TYPE suit;
ALTER EXTENSION postgres_fdw DROP TYPE side;
DROP DATABASE regress_px_abroad WITH (FORCE);
