use pipelines::prelude::*;

/// Orders as they arrived, with every value as text.
#[table(name = "bronze.orders", partition_by = "ingestion_date")]
async fn orders(ctx: &Context) -> Result<DataFrame> {
    let files = ctx
        .stream_files("landing/orders")
        .format(Format::Csv)
        .option("inferColumnTypes", "false")
        .with_metadata()
        .load()
        .await?;
    let names = files.schema().fields().iter().map(|column| column.name());
    let row = r#struct(names.filter(|name| *name != "_metadata").map(ident));
    files
        .with_column("raw_payload", to_json(row))?
        .with_column("_ingested_at", current_timestamp())?
        .with_column("_source_file", field(col("_metadata"), "file_name"))?
        .with_column("_row_index", field(col("_metadata"), "row_index"))?
        .with_column("_pipeline_run_id", ctx.run_id())?
        .with_column("_source_system", lit(ctx.conf("source_system")?))?
        .with_column("ingestion_date", current_date())?
        .drop_columns(&["_metadata"])
}

#[materialized_view(name = "bronze.customers")]
async fn customers(ctx: &Context) -> Result<DataFrame> {
    ctx.read_files("landing/customers.csv")
        .schema("customer_id STRING, segment STRING")
        .load()
        .await
}
