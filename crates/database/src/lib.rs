//! Reading and loading Teradata, or any other database, over ODBC.

pub mod aggregates;
mod batches;
mod catalog;
mod check_column;
mod connect;
mod dialect;
mod error;
mod extract;
mod internal_tables;
pub mod load;
mod odbc;
pub mod probe;
mod query_analysis;
mod selection;
mod session;
mod split;
mod table_name;
mod text_rows;
mod tpt_select;
mod value_syntax;

pub use batches::{FetchLimits, FetchResult, QueryBatchReader};
pub use catalog::{TableSignature, TargetColumn, TargetTable, list_base_tables, list_databases, list_tables};
pub use check_column::CheckColumn;
pub use connect::{
    ConnectionConfig, Password, QueryBand, TptLogon, append_connection_parameter, is_secret_setting,
    redact_connection_string,
};
pub use dialect::SqlDialect;
pub use error::{SINGLE_AMP_SELECT_CODE, build_teradata_error};
pub use extract::{ExtractPlan, SplitQuery};
pub use selection::{SourceRelation, SourceSelection};
pub use session::{Session, StatementResult};
pub use split::{SplitMethod, SplitOptions};
pub use table_name::{TableName, split_identifiers};
pub use text_rows::TextRowReader;
pub use tpt_select::TptSelectError;
