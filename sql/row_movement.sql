--
-- An UPDATE of the shard key moves the row, or is refused where that would lose something.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CALL twins('parcels', 'depot',
           ARRAY['depot int', 'id int', 'weight int', 'note text', 'twice int GENERATED ALWAYS AS (weight * 2) STORED'],
           'ALTER TABLE %s ADD PRIMARY KEY (depot, id), ADD CHECK (weight >= 0)');
INSERT INTO one.parcels SELECT n % 6, n, n, 'parcel ' || n FROM generate_series(1, 1500) n;
INSERT INTO sharded.parcels SELECT depot, id, weight, note FROM one.parcels;
ANALYZE sharded.parcels;
CREATE FUNCTION public.next_depot(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 + 1; END';

-- No row is updated again where it has arrived, whether the rows go together or one by one.
CREATE TEMP VIEW updates (statement) AS VALUES
  ('UPDATE parcels SET depot = 4 WHERE id = 1 RETURNING tableoid::regclass, *'),
  ('UPDATE parcels SET depot = 4, weight = 0 WHERE depot = 4 AND id = 4'),
  ('UPDATE parcels SET depot = depot + 1, weight = weight + 1'),
  ('UPDATE parcels SET depot = depot + 1, weight = weight + 1 WHERE id < 40 RETURNING tableoid::regclass, id, twice'),
  ('UPDATE parcels SET depot = next_depot(depot), weight = weight + 1 WHERE id < 40'),
  ('UPDATE parcels p SET depot = p.depot + 2 FROM customers c WHERE p.id = c.region + 1 RETURNING p.id'),
  ('UPDATE parcels SET depot = depot + 1, weight = 5 - id WHERE id < 7'),
  ('UPDATE parcels SET depot = 3, id = 3 WHERE id = 1'),
  ('UPDATE parcels_0 SET depot = depot + 1');
SELECT statement, as_one(statement, 'parcels') FROM updates;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SET LOCAL work_mem = '64kB';
SELECT string_agg(as_one(statement, 'parcels'), ', ') FROM updates;
ROLLBACK;

-- All the rows leave in one trip, and arrive in another.  If none can leave, the UPDATE is sent.
SET search_path = sharded, public;
BEGIN;
SELECT node ->> 'Rows Sent', node ->> 'Round Trips'
FROM nodes_of(explain_json('UPDATE parcels SET depot = depot + 1', 'ANALYZE') -> 'Plan') WHERE node ? 'Rows Sent';
ROLLBACK;
SELECT outline('UPDATE orders SET customer_id = 4, quantity = 0 WHERE customer_id = 4');

-- The shard would see a plain DELETE, and only the declared columns travel.
\set move 'UPDATE parcels SET depot = 1 WHERE id = 2'
SELECT tableoid::regclass FROM parcels WHERE id IN (1, 2) ORDER BY id;
CREATE TABLE remote.labels (depot int, id int, FOREIGN KEY (depot, id) REFERENCES remote.parcels_0 ON DELETE CASCADE);
INSERT INTO remote.labels VALUES (2, 2);
SELECT as_one(:'move', 'parcels'), (SELECT count(*) FROM remote.labels);
DROP TABLE remote.labels;
ALTER TABLE remote.parcels_0 ADD secret text;
SELECT as_one(:'move', 'parcels');
ALTER TABLE remote.parcels_0 DROP secret, ALTER note TYPE bytea USING note::bytea;
SELECT as_one(:'move', 'parcels');
ALTER TABLE remote.parcels_0 ALTER note TYPE text USING encode(note, 'escape');
CREATE FUNCTION public.same_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER stamp BEFORE UPDATE ON remote.parcels_0 FOR EACH ROW EXECUTE FUNCTION same_row();
SELECT as_one(:'move', 'parcels');
DROP TRIGGER stamp ON remote.parcels_0;
CREATE TRIGGER audit AFTER UPDATE ON parcels FOR EACH ROW EXECUTE FUNCTION same_row();
SELECT as_one(:'move', 'parcels');
DROP TRIGGER audit ON parcels;
CREATE TRIGGER greet BEFORE INSERT ON parcels FOR EACH ROW EXECUTE FUNCTION same_row();
SELECT as_one(:'move', 'parcels');
DROP TRIGGER greet ON parcels;

-- A row that a shard's trigger keeps from leaving does not arrive.  A DELETE's NEW is null.
CREATE TRIGGER keep BEFORE DELETE ON remote.parcels_0 FOR EACH ROW EXECUTE FUNCTION same_row();
CREATE TRIGGER keep BEFORE DELETE ON one.parcels_0 FOR EACH ROW EXECUTE FUNCTION same_row();
SELECT as_one('UPDATE parcels SET depot = depot + 1 WHERE id < 40', 'parcels');
DROP TRIGGER keep ON remote.parcels_0;
DROP TRIGGER keep ON one.parcels_0;

-- Rows move between local and foreign partitions too.
ALTER TABLE parcels DETACH PARTITION parcels_1;
DROP FOREIGN TABLE parcels_1;
CREATE TABLE parcels_1 PARTITION OF parcels (PRIMARY KEY (depot, id), CHECK (weight >= 0)) FOR VALUES WITH (MODULUS 3, REMAINDER 1);
INSERT INTO parcels SELECT depot, id, weight, note FROM remote.parcels_1;
SELECT string_agg(as_one(statement, 'parcels'), ', ') FROM updates;

DROP TABLE one.parcels, parcels;
