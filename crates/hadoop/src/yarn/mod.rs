//! Runs a map-only Hadoop Streaming job, which is submitted and killed with the cluster's command-line client.

mod application;
mod client_log;
mod commands;
mod secret;
mod streaming;

pub use self::{
    application::YarnApplication, commands::HadoopCommands, secret::read_task_secret, streaming::StreamingJob,
};
