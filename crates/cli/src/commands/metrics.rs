//! Formats a report as gauges in Prometheus's text exposition format.

use std::time::SystemTime;

use tdferry_core::prometheus::{LabelSet, MetricType, MetricsEncoder};
use tdferry_engine::report::{JobReport, JobStatus};

/// One metric of a report.
struct Gauge {
    /// The name, without the prefix `tdferry_`.
    name: &'static str,
    help: &'static str,
    get_value: fn(&JobReport) -> f64,
}

const GAUGES: [Gauge; 12] = [
    Gauge {
        name: "success",
        help: "1 if the run succeeded.",
        get_value: |report| f64::from(matches!(report.status, JobStatus::Succeeded | JobStatus::AlreadyPublished)),
    },
    Gauge {
        name: "finished_timestamp_seconds",
        help: "Unix time at which the run ended.",
        get_value: |_| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64,
    },
    Gauge { name: "duration_seconds", help: "Duration of the run.", get_value: |report| report.seconds },
    Gauge { name: "rows_read", help: "Rows read.", get_value: |report| report.rows_read as f64 },
    Gauge { name: "rows_written", help: "Rows written.", get_value: |report| report.rows_written as f64 },
    Gauge { name: "rows_rejected", help: "Rows rejected.", get_value: |report| report.rows_rejected as f64 },
    Gauge { name: "bytes", help: "Size of the files written or read.", get_value: |report| report.bytes as f64 },
    Gauge { name: "retries", help: "Number of retries.", get_value: |report| report.retries as f64 },
    Gauge {
        name: "skew_ratio",
        help: "Row count of the largest split divided by the mean.",
        get_value: |report| report.skew,
    },
    Gauge {
        name: "database_seconds",
        help: "Time in the driver, over all splits.",
        get_value: |report| report.database_seconds,
    },
    Gauge {
        name: "encoding_seconds",
        help: "Time encoding or decoding, over all splits.",
        get_value: |report| report.encoding_seconds,
    },
    Gauge {
        name: "writing_seconds",
        help: "Time writing files, over all splits.",
        get_value: |report| report.writing_seconds,
    },
];

/// Formats `report` with the labels `command_name` and `subject`. Each job of a batch gets an additional series.
pub fn format_metrics(command_name: &str, subject: &str, report: &JobReport) -> String {
    let run_labels = LabelSet::default().with_label("command", command_name).with_label("name", subject);

    let mut labeled_reports = vec![(run_labels.clone(), report)];
    for job_report in &report.jobs {
        let job_name = job_report.name.as_deref().unwrap_or_default();
        labeled_reports.push((run_labels.clone().with_label("step", job_name), job_report));
    }

    let mut encoder = MetricsEncoder::new("tdferry_");
    for Gauge { name, help, get_value } in GAUGES {
        let samples = labeled_reports.iter().map(|(labels, series_report)| (labels, get_value(series_report)));
        encoder.add_metric(name, MetricType::Gauge, help, samples);
    }
    encoder.into_text()
}
