-- The rows of the data set, as views, so that every server makes the same ones.

CREATE TEMPORARY VIEW all_sites AS
SELECT id, 'site ' || id AS name FROM generate_series(1, 5000) id;

CREATE TEMPORARY VIEW all_devices AS
SELECT id,
       md5(id::text)::uuid AS serial,
       'device-' || id AS name,
       1 + id * 31 % 5000 AS site_id
FROM generate_series(1, 40000) id;

-- Every fifth device is silent, which gives anti joins something to find.
CREATE TEMPORARY VIEW all_readings AS
SELECT id AS device_id,
       timestamp '2024-01-01' + n * interval '1 day' + id * interval '1 second' AS taken_at,
       (id * 37 + n * 11) % 100 AS value
FROM generate_series(1, 40000) id, generate_series(1, 4) n
WHERE id % 5 <> 0;
