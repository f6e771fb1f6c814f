#[path = "../../../tests/it/harness.rs"]
mod harness;

use harness::Project;

#[test]
fn two_days_of_orders() {
    let project = Project::copy_of(env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_medallion"));
    for _ in 0..2 {
        project.run(&[]);
        assert_eq!(
            project.rows("SELECT count(*), count(DISTINCT _pipeline_run_id) FROM bronze.orders"),
            ["5,1"]
        );
        assert_eq!(
            project
                .rows("SELECT order_id, amount, _rejection_reason FROM silver.orders_quarantine"),
            [r#"1003,N/A,"has_customer,numeric_amount""#]
        );
        assert_eq!(
            project.rows("SELECT order_id, status, amount, created_at FROM silver.orders"),
            [
                "1001,confirmed,1500.00,2026-05-23 10:00:00",
                "1002,pending,750.50,2026-05-23 11:30:00",
                "1004,confirmed,200.00,2026-05-23 13:00:00"
            ]
        );
        assert_eq!(
            project.rows("SELECT * FROM gold.daily_revenue"),
            ["2026-05-23,1700.00,2,850.00,2"]
        );
        assert_eq!(
            project.rows("SELECT segment, revenue_per_customer FROM gold.segment_revenue"),
            ["enterprise,1500.00", "unknown,200.00"]
        );
        assert_eq!(
            project.rows("SELECT level, revenue FROM gold.revenue_rollup"),
            [
                "day,1700.00",
                "detail,1500.00",
                "detail,200.00",
                "total,1700.00"
            ]
        );
    }
    assert_eq!(project.rows("SELECT get_json_object(raw_payload, '$.amount') FROM bronze.orders WHERE order_id = '1003'"), ["N/A"]);

    let first_day = project.version("silver.orders");
    project.rename("later/2026-05-24.csv", "landing/orders/2026-05-24.csv");
    // Order 1001 came again unchanged, and is not touched.
    assert_eq!(project.run(&[])["silver.orders"]["rows_written"], 3);
    assert_eq!(
        project.rows(
            "SELECT order_id, discount_code FROM bronze.orders WHERE discount_code IS NOT NULL"
        ),
        ["1005,SPRING10"]
    );
    assert_eq!(
        project.rows("SELECT amount FROM silver.orders WHERE status = 'cancelled'"),
        ["0.00"]
    );
    let changed = format!(
        "SELECT order_id, old.status AS before, new.status AS after
         FROM silver.orders new JOIN silver.orders VERSION AS OF {first_day} old USING (order_id) WHERE old.status <> new.status"
    );
    assert_eq!(project.rows(&changed), ["1002,pending,confirmed"]);
    assert_eq!(
        project.rows("SELECT order_date, revenue FROM gold.daily_revenue"),
        ["2026-05-23,2450.50", "2026-05-24,99.90"]
    );
}
