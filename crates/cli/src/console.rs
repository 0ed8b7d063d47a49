//! Terminal output: logs and progress on standard error, results on standard output.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tdferry_core::{Context, Result, threads::run_with_ticker};
use tdferry_engine::progress::Progress;
use tracing::Level;

use crate::{flags::LogFormat, log_line::LogLineFormatter};

const SPINNER_TEMPLATE: &str = "{spinner} [{elapsed_precise}] {wide_msg}";
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Standard error, shared by the log and the progress spinners.
#[derive(Clone)]
pub struct Console {
    spinners: MultiProgress,
}

impl Console {
    /// Creates the console and installs it as the writer of the global log. Must be called only once.
    pub fn new_with_global_log(is_verbose: bool, log_format: LogFormat) -> Self {
        let console = Self { spinners: MultiProgress::new() };

        let writer = console.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_writer(move || writer.clone())
            .with_target(false)
            .log_internal_errors(false)
            .with_max_level(if is_verbose { Level::DEBUG } else { Level::INFO });

        match log_format {
            LogFormat::Json => {
                console.spinners.set_draw_target(ProgressDrawTarget::hidden());
                subscriber.json().flatten_event(true).with_span_list(false).init();
            }
            LogFormat::Text => {
                subscriber.event_format(LogLineFormatter { has_timestamp: !io::stderr().is_terminal() }).init();
            }
        }
        console
    }

    /// Runs `operation`, and shows `progress` as a spinner on a terminal or else as periodic log lines.
    pub fn show_progress<T>(&self, progress: &Progress, operation: impl FnOnce() -> T) -> T {
        let start_time = Instant::now();
        let style = ProgressStyle::with_template(SPINNER_TEMPLATE).expect("the template is valid");
        let spinner = self.spinners.add(ProgressBar::new_spinner().with_style(style));
        let interval = if spinner.is_hidden() { LOG_INTERVAL } else { REDRAW_INTERVAL };

        let job_span = tracing::Span::current();
        let update_display = || {
            let message = format_progress(progress, start_time.elapsed());
            if spinner.is_hidden() {
                job_span.in_scope(|| tracing::info!("{message}"));
            }
            spinner.set_message(message);
            spinner.tick();
        };

        let result = run_with_ticker(interval, update_display, operation);
        spinner.finish_and_clear();
        result
    }
}

/// Writes log lines above the spinners.
impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spinners.suspend(|| io::stderr().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn format_progress(progress: &Progress, elapsed: Duration) -> String {
    let split_count = progress.split_count.load(Relaxed);
    if split_count == 0 {
        return "Reading the catalog".into();
    }

    let finished_count = progress.finished_split_count.load(Relaxed);
    let row_count = progress.row_count.load(Relaxed);
    let rows_per_second = HumanCount((row_count as f64 / elapsed.as_secs_f64()) as u64);

    format!("{} rows, {rows_per_second} rows/s, {finished_count} of {split_count} splits done", HumanCount(row_count))
}

/// Writes `text` to standard output. A closed pipe, as after `| head`, is not an error.
pub fn print_output(text: impl Display) -> Result<()> {
    try_print_output(text)?;
    Ok(())
}

/// Writes `text` to standard output. Returns false if the reader has closed the pipe.
pub fn try_print_output(text: impl Display) -> Result<bool> {
    match write!(io::stdout().lock(), "{text}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context(|| "cannot write to standard output"),
    }
}
