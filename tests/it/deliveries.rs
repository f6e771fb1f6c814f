//! The figures of examples/deliveries.

use crate::BINARY;
use crate::harness::Project;

#[test]
fn a_day_is_replaced_and_no_other() {
    let project = Project::copy_of(
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/deliveries"),
        BINARY,
    );
    project.run(&["--conf", "day=2026-06-29"]);
    assert_eq!(
        project.run(&[]).counts("zone_lateness"),
        ["has_zone 209/1", "has_price 209/1"]
    );
    assert_eq!(
        project.rows("SELECT count(*) FROM read_files('landing/orders')"),
        ["411"]
    );
    assert_eq!(
        project.rows("SELECT sum(orders) FROM zone_lateness"),
        ["408"]
    );
    assert_eq!(
        project.rows("SELECT * FROM zone_lateness ORDER BY late_share DESC LIMIT 1"),
        ["2026-06-30,Hills,24,20,0.83"]
    );

    let (before, file) = (
        project.rows("SELECT * FROM zone_lateness"),
        "landing/orders/2026-06-30.csv",
    );
    let stray = "9999,2026-06-29,Z1,10.00,2026-06-29 12:00:00,2026-06-29 13:00:00\n";
    project.write(
        file,
        std::fs::read_to_string(project.root.join(file)).unwrap() + stray,
    );
    assert_eq!(project.run(&[])["zone_lateness"]["rows_deleted"], 4);
    assert_eq!(project.rows("SELECT * FROM zone_lateness"), before);
}

#[test]
fn the_workflow_passes_on_it() {
    let project = Project::copy_of(
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/deliveries"),
        BINARY,
    );
    std::fs::remove_dir_all(project.root.join("landing/orders")).unwrap();
    let workflow = std::fs::read_to_string(project.root.join("github-workflow.yml")).unwrap();
    let steps: Vec<_> = workflow
        .lines()
        .filter_map(|line| line.split_once("run: pipelines "))
        .collect();
    assert_eq!(steps.len(), 2);
    for (_, command) in steps {
        project.ok(&Vec::from_iter(command.split(' ')));
    }
}
