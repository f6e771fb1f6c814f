//! `tpch SCALE_FACTOR` writes each table as CSV, and each query's template, into the current folder.

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};

use tpchgen::{csv, generators, q_and_a};

fn write(table: &str, header: &str, rows: impl Iterator<Item = impl Display>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(format!("{table}.csv"))?);
    writeln!(file, "{header}")?;
    for row in rows {
        writeln!(file, "{row}")?;
    }
    file.flush()
}

fn main() -> Result<(), Box<dyn Error>> {
    let scale: f64 = std::env::args().nth(1).ok_or("no scale factor")?.parse()?;
    macro_rules! table {
        ($name:literal, $generator:ident, $row:ident) => {
            let rows = generators::$generator::new(scale, 1, 1);
            write($name, csv::$row::header(), rows.iter().map(csv::$row::new))?;
        };
    }
    table!("region", RegionGenerator, RegionCsv);
    table!("nation", NationGenerator, NationCsv);
    table!("supplier", SupplierGenerator, SupplierCsv);
    table!("customer", CustomerGenerator, CustomerCsv);
    table!("part", PartGenerator, PartCsv);
    table!("partsupp", PartSuppGenerator, PartSuppCsv);
    table!("orders", OrderGenerator, OrderCsv);
    table!("lineitem", LineItemGenerator, LineItemCsv);
    for number in 1..=22 {
        let query = q_and_a::queries::query(number).ok_or("no such query")?;
        fs::write(format!("q{number}.sql"), query)?;
    }
    Ok(())
}
