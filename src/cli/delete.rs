//! `delete`.

use pipelines_runtime::{Deletion, Downstream, Error, Project};

use super::args::DownstreamChoice;
use super::output::{counted, note, print};

pub async fn delete(
    project: &Project,
    table: &str,
    condition: &str,
    choice: Option<DownstreamChoice>,
    is_dry_run: bool,
) -> Result<(), Error> {
    let downstream = choice.map(|choice| match choice {
        DownstreamChoice::Keep => Downstream::Keep,
        DownstreamChoice::Rebuild => Downstream::Rebuild,
    });
    let deleted = project
        .delete(Deletion {
            table,
            condition,
            downstream,
            is_dry_run,
        })
        .await?;
    let verb = if is_dry_run {
        "Would delete"
    } else {
        "Deleted"
    };
    print(format!(
        "{verb} {} from {}.",
        counted(deleted.rows, "row"),
        deleted.table
    ))?;
    if deleted.rows == 0 {
        return Ok(());
    }
    let readers = deleted.downstream.join(", ");
    match downstream.filter(|_| !is_dry_run) {
        _ if readers.is_empty() => {}
        None => note(format!(
            "Rows of it have gone on to {readers}. Choose --downstream keep or --downstream rebuild."
        )),
        Some(Downstream::Keep) => note(format!("Copies may be in {readers}.")),
        Some(Downstream::Rebuild) => note(format!("The next run builds {readers} again.")),
    }
    for flow in deleted.rewriting_flows {
        note(format!(
            "The flow `{flow}` reads its input whole. It writes such rows again if that still has them when it next runs."
        ));
    }
    Ok(())
}
