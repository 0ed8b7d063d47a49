//! Measures the two stages that no `tdferry` command runs in isolation: encoding and fetching. Prints JSON.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use arrow_array::RecordBatch;
use arrow_ipc::reader::FileReader;
use arrow_schema::{DataType, Field};
use clap::Parser;
use tdferry_core::{CancellationToken, Column, Error, HiveType, Result, SourceColumn, SourceType};
use tdferry_database::{
    ConnectionConfig, FetchLimits, Session, SourceRelation, SourceSelection, SplitOptions, TableName,
};
use tdferry_formats::{Codec, FileFormat, FileLayout, TextDialect, TextFlags, WriterResources};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The default memory budget of a mapper's writer.
const WRITER_MEMORY_BYTES: usize = 32 << 20;

/// The default fetch buffers of a mapper.
const FETCH_LIMITS: FetchLimits =
    FetchLimits { buffer_bytes: 8 << 20, batch_bytes: 2 << 20, max_value_bytes: 256 << 20 };

/// The number of rows that the writer receives in one call.
const BATCH_ROW_COUNT: usize = 4096;

/// The supported column types other than decimals.
const SIMPLE_HIVE_TYPES: [HiveType; 8] = [
    HiveType::Binary,
    HiveType::SmallInt,
    HiveType::Int,
    HiveType::BigInt,
    HiveType::Double,
    HiveType::String,
    HiveType::Date,
    HiveType::Timestamp,
];

#[derive(Parser)]
enum Benchmark {
    /// Load an Arrow file into memory, encode it as text, orc or parquet on one thread, and discard the output
    Encode { input_path: PathBuf, format_name: String, codec: Codec },
    /// Fetch a table with the SQL and the buffers of an import, and discard the rows
    Fetch { connect: String, table: TableName, session_count: usize },
}

struct Measurement {
    elapsed: Duration,
    /// The number of bytes encoded, or of rows fetched.
    amount: u64,
}

fn main() -> Result<()> {
    let Measurement { elapsed, amount } = match Benchmark::parse() {
        Benchmark::Encode { input_path, format_name, codec } => measure_encoding(&input_path, &format_name, codec)?,
        Benchmark::Fetch { connect, table, session_count } => {
            measure_fetch(&ConnectionConfig::parse(&connect)?, table, session_count)?
        }
    };

    println!(r#"{{"seconds": {}, "amount": {amount}}}"#, elapsed.as_secs_f64());
    Ok(())
}

/// Encodes the Arrow IPC file at `input_path`. The time to read that file is not measured.
fn measure_encoding(input_path: &Path, format_name: &str, codec: Codec) -> Result<Measurement> {
    let reader = FileReader::try_new(File::open(input_path)?, None).map_err(io::Error::other)?;
    let columns = reader.schema().fields().iter().map(|field| build_column(field)).collect::<Result<Vec<_>>>()?;
    let input_batches = reader.collect::<Result<Vec<RecordBatch>, _>>().map_err(io::Error::other)?;

    let layout = match format_name {
        "orc" => FileLayout::Orc,
        "parquet" => FileLayout::Parquet,
        _ => FileLayout::Text(TextDialect::new_for_directory(&TextFlags::default())?),
    };
    let format = FileFormat::new(layout, Some(codec), false)?;

    let start_time = Instant::now();
    let mut writer = format.create_writer(
        &columns,
        Box::new(io::sink()),
        WriterResources::new_single_threaded(WRITER_MEMORY_BYTES),
    )?;
    for input_batch in &input_batches {
        for first_row in (0..input_batch.num_rows()).step_by(BATCH_ROW_COUNT) {
            let batch = input_batch.slice(first_row, BATCH_ROW_COUNT.min(input_batch.num_rows() - first_row));

            let mut bad_values = Vec::new();
            format.find_unwritable_values(&columns, &batch, &mut bad_values);
            if let Some(bad_value) = bad_values.first() {
                return Err(Error::new_failed(format!("cannot encode {format_name}: a value {}", bad_value.reason)));
            }
            writer.append_batch(&batch)?;
        }
    }
    let byte_count = writer.finish_file()?.bytes;

    Ok(Measurement { elapsed: start_time.elapsed(), amount: byte_count })
}

/// Returns a column with the Hive type that corresponds to `field`. Its source type is a placeholder.
fn build_column(field: &Field) -> Result<Column> {
    let hive_type = match field.data_type() {
        &DataType::Decimal128(precision, scale) => HiveType::Decimal { precision, scale: scale as u8 },
        data_type => SIMPLE_HIVE_TYPES
            .into_iter()
            .find(|hive_type| hive_type.to_arrow_type() == *data_type)
            .ok_or_else(|| Error::new_usage(format!("column {} has the unsupported type {data_type}", field.name())))?,
    };

    Ok(Column { hive_type, ..Column::new(field.name(), SourceType::Blob) })
}

/// Plans up to `session_count` splits of `table` and fetches them in parallel. The planning time is included.
fn measure_fetch(connection: &ConnectionConfig, table: TableName, session_count: usize) -> Result<Measurement> {
    let start_time = Instant::now();
    let cancellation = CancellationToken::default();

    let selection = SourceSelection::from_source(SourceRelation::Table { name: table, filter: None });
    let split_options = SplitOptions { max_split_count: session_count, method: None, key: None, boundary_query: None };
    let map_columns = |columns: Vec<SourceColumn>| Ok(columns.into_iter().map(Column::from).collect::<Vec<_>>());
    let (columns, extract) =
        selection.plan_extract(&Session::open(connection, &cancellation)?, &split_options, map_columns)?;

    let count_rows = |sql: &str| -> Result<usize> {
        let session = Session::open(connection, &cancellation)?;
        let mut reader = session.open_batch_reader(sql, false, &columns, FETCH_LIMITS)?;

        let mut row_count = 0;
        while let fetched_count @ 1.. = reader.fetch_raw_rows()? {
            row_count += fetched_count;
        }
        Ok(row_count)
    };
    let total_row_count = thread::scope(|scope| {
        let threads: Vec<_> = extract.splits.iter().map(|split| scope.spawn(|| count_rows(&split.sql))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a fetch thread panicked")).sum::<Result<usize>>()
    })?;

    Ok(Measurement { elapsed: start_time.elapsed(), amount: total_row_count as u64 })
}
