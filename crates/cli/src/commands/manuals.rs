//! Shell completions and man pages, generated from the flag definitions.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use tdferry_core::{Context, Result};

use crate::{console::print_output, flags::Cli};

/// Prints the completion script for `shell`.
pub fn print_completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tdferry", &mut script);

    print_output(String::from_utf8_lossy(&script))
}

/// Writes one man page for each subcommand into `directory`.
pub fn write_man_pages(directory: &Path) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), directory).context(|| format!("cannot write to {}", directory.display()))
}
