-- The data set's tables and indexes, empty, in the current schema.

CREATE TABLE sites (id int PRIMARY KEY, name text);
CREATE TABLE devices (id int PRIMARY KEY, serial uuid UNIQUE, name text UNIQUE, site_id int);
CREATE TABLE readings (device_id int, taken_at timestamp, value int,
                       PRIMARY KEY (device_id, taken_at));
