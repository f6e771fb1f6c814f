-- Each file in the landing folder is read once.
CREATE STREAMING TABLE orders (
  CONSTRAINT positive_amount EXPECT (amount > 0) ON VIOLATION DROP ROW
) AS
SELECT *
FROM STREAM read_files('${landing}', format => 'csv',
  schema => 'order_id BIGINT, customer STRING, amount DECIMAL(10,2), placed_at TIMESTAMP');
