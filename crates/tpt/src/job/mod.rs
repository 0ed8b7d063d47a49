//! Runs `tbuild`, and streams records to or from it.

mod log_parser;
mod operator;
mod options;
mod process;
mod script;
mod settings;
mod stream;

pub use log_parser::RowCounter;
pub use operator::TptOperator;
pub use options::TptOptions;
pub use process::{TbuildCallbacks, TbuildProcess};
pub use script::{LoadTarget, LogonParameters, TptStatement};
pub use settings::TptSettings;
pub use stream::{RecordReader, RecordWriter};
