//! The content of the `/metrics` page.

use std::sync::atomic::Ordering::Relaxed;

use tdferry_core::prometheus::{LabelSet, MetricType, MetricsEncoder};

use crate::{broadcast::Broadcast, source::MessageSource};

/// A metric with one series for each source.
struct SourceMetric {
    name: &'static str,
    metric_type: MetricType,
    help: &'static str,
    read_value: fn(&MessageSource) -> u64,
}

/// A metric with one series for each target.
struct TargetMetric {
    name: &'static str,
    metric_type: MetricType,
    help: &'static str,
    read_value: fn(&MessageSource, target_index: usize) -> u64,
}

const SOURCE_METRICS: [SourceMetric; 4] = [
    SourceMetric {
        name: "accepted_total",
        metric_type: MetricType::Counter,
        help: "Messages written to the write-ahead log.",
        read_value: |source| source.accepted_count.load(Relaxed),
    },
    SourceMetric {
        name: "pushed_back_total",
        metric_type: MetricType::Counter,
        help: "Requests that could not be appended to the write-ahead log.",
        read_value: |source| source.failed_append_count.load(Relaxed),
    },
    SourceMetric {
        name: "dead_letters_total",
        metric_type: MetricType::Counter,
        help: "Messages written to dead-letter files.",
        read_value: |source| source.dead_letters.get_dead_letter_count(),
    },
    SourceMetric {
        name: "clients",
        metric_type: MetricType::Gauge,
        help: "Clients of the broadcast.",
        read_value: |source| source.broadcast.as_ref().map_or(0, Broadcast::count_subscribers) as u64,
    },
];

const TARGET_METRICS: [TargetMetric; 3] = [
    TargetMetric {
        name: "delivered_total",
        metric_type: MetricType::Counter,
        help: "Messages delivered to the target.",
        read_value: |source, target_index| source.targets[target_index].delivered_count.load(Relaxed),
    },
    TargetMetric {
        name: "backlog_bytes",
        metric_type: MetricType::Gauge,
        help: "The target's backlog in the write-ahead log, in bytes.",
        read_value: |source, target_index| source.log.get_backlog_bytes(target_index),
    },
    TargetMetric {
        name: "target_up",
        metric_type: MetricType::Gauge,
        help: "0 while delivery to the target is failing, otherwise 1.",
        read_value: |source, target_index| u64::from(!source.targets[target_index].is_down.load(Relaxed)),
    },
];

/// One target of one source, with its labels.
struct TargetSeries<'a> {
    labels: LabelSet,
    source: &'a MessageSource,
    target_index: usize,
}

/// Returns the current metrics of `sources` in Prometheus's text format.
pub fn format_metrics(sources: &[MessageSource]) -> String {
    let mut source_labels = Vec::new();
    let mut target_series = Vec::new();
    for source in sources {
        let labels = LabelSet::default().with_label("source", &source.id);
        for (target_index, target) in source.targets.iter().enumerate() {
            let labels = labels.clone().with_label("target", &target.name);
            target_series.push(TargetSeries { labels, source, target_index });
        }
        source_labels.push(labels);
    }

    let mut encoder = MetricsEncoder::new("tdferry_listen_");
    for SourceMetric { name, metric_type, help, read_value } in SOURCE_METRICS {
        encoder.add_metric(name, metric_type, help, source_labels.iter().zip(sources.iter().map(read_value)));
    }
    for TargetMetric { name, metric_type, help, read_value } in TARGET_METRICS {
        let samples =
            target_series.iter().map(|series| (&series.labels, read_value(series.source, series.target_index)));
        encoder.add_metric(name, metric_type, help, samples);
    }
    encoder.into_text()
}
