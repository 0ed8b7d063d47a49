//! The text log format. Its fields are in the order that Hadoop's tools use: date, time, level, class and message.

use std::{fmt, time::SystemTime};

use tracing::{Event, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    registry::LookupSpan,
};

/// Formats each event as one line of text.
pub struct LogLineFormatter {
    /// Whether each line starts with the date and time in UTC.
    pub has_timestamp: bool,
}

impl<S, N> FormatEvent<S, N> for LogLineFormatter
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        if self.has_timestamp {
            write!(writer, "{} ", format_log4j_timestamp(SystemTime::now()))?;
        }
        write!(writer, "{} ", event.metadata().level())?;

        // Only the log lines that scripts parse use a Sqoop or TDCH Java class name as their `target`.
        let target = event.metadata().target();
        if target.contains('.') {
            write!(writer, "{target}: ")?;
        }
        context.format_fields(writer.by_ref(), event)?;

        for span in context.event_scope().into_iter().flatten() {
            if let Some(fields) = span.extensions().get::<FormattedFields<N>>() {
                write!(writer, " [{fields}]")?;
            }
        }
        writeln!(writer)
    }
}

/// Formats `time` like `2027-01-02 03:04:05,678`.
fn format_log4j_timestamp(time: SystemTime) -> String {
    let timestamp = humantime::format_rfc3339_millis(time).to_string();

    timestamp.trim_end_matches('Z').replace('T', " ").replace('.', ",")
}
