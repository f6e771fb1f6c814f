//! Orders through bronze, silver and gold.

mod bronze;
mod gold;
mod silver;

fn main() {
    pipelines::main()
}
