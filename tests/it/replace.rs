//! `REPLACE WHERE` and `INSERT OVERWRITE`.

use crate::project;

const DAY: &str = "SELECT * FROM read_files('in/${day}.csv', schema => 'id BIGINT, n BIGINT')";

#[test]
fn replace_where_clears_its_range_and_no_more() {
    let project = project(&[
        "CREATE FLOW f AS INSERT INTO mart BY NAME REPLACE WHERE id = ${day} ",
        DAY,
        " WHERE n > 0",
    ]);
    for (day, rows) in [
        ("1", "1,1"),
        ("2", "2,2"),
        ("3", "3,3"),
        ("1", "1,0"),
        ("2", "2,5 2,6"),
    ] {
        project.arrive(day, rows);
        project.run(&["--conf", &format!("day={day}")]);
    }
    project.arrive("3", "3,4 2,9");
    project.refuses(
        1,
        &["run", "--conf", "day=3"],
        &["outside the range", "id = 2, n = 9"],
    );
    assert_eq!(project.rows("SELECT * FROM mart"), ["2,5", "2,6", "3,3"]);
    project.refuses(
        1,
        &["run", "--conf", "day=2", "--full-refresh", "mart"],
        &["--allow-data-loss"],
    );
}

#[test]
fn a_rerun_quarantines_no_row_twice() {
    let project = project(&[
        "CREATE STREAMING TABLE mart (CONSTRAINT today EXPECT (id = ${day}) ON VIOLATION QUARANTINE);",
        "CREATE FLOW f AS INSERT INTO mart BY NAME REPLACE WHERE id = ${day} ",
        DAY,
    ]);
    for rows in ["1,1 2,9", "1,2 2,9 3,"] {
        project.arrive("1", rows);
        project.run(&["--conf", "day=1"]);
    }
    assert_eq!(
        project.rows("SELECT id, n FROM mart_quarantine"),
        ["2,9", "3,"]
    );
}

#[test]
fn overwrite_replaces_the_partitions_that_it_has_rows_for() {
    let define = |by: &str| {
        format!(
            "CREATE STREAMING TABLE mart PARTITIONED BY ({by}); CREATE FLOW f AS INSERT OVERWRITE mart BY NAME {DAY}"
        )
    };
    let project = project(&[&define("id")]);
    for (day, rows) in [("a", "1,1 2,2 ,3"), ("b", "2,5 ,6")] {
        project.arrive(day, rows);
        project.run(&["--conf", &format!("day={day}")]);
    }
    assert_eq!(project.rows("SELECT * FROM mart"), [",6", "1,1", "2,5"]);
    project.sql(define("n"));
    project.refuses(
        2,
        &["dry-run", "--conf", "day=a"],
        &["partitioned in another way"],
    );
}
