CREATE MATERIALIZED VIEW masked (CONSTRAINT hidden EXPECT (email = mask(email))) AS
SELECT id, mask(email) AS email, halve(id) AS half, product(CAST(id AS DOUBLE)) OVER () AS product FROM people;
