//! The installed `pipelines` command.

fn main() {
    pipelines::launch()
}
