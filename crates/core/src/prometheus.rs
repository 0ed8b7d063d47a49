//! An encoder for Prometheus's text exposition format.

use std::fmt::Display;

/// The type that a metric declares in its `# TYPE` line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MetricType {
    /// A value that only increases while the process runs.
    Counter,
    /// A value that can increase and decrease.
    Gauge,
}

/// The labels of one time series, in encoded form.
#[derive(Debug, Clone, Default)]
pub struct LabelSet(String);

impl LabelSet {
    /// Appends the label `name`, which must be a valid label name. `value` may be any text.
    #[must_use]
    pub fn with_label(mut self, name: &str, value: &str) -> Self {
        if !self.0.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(&format!("{name}=\"{}\"", escape_label_value(value)));
        self
    }
}

/// Builds the text of a metrics page or file.
#[derive(Debug)]
pub struct MetricsEncoder {
    name_prefix: &'static str,
    text: String,
}

impl MetricsEncoder {
    /// Creates an encoder that prepends `name_prefix` to each metric name.
    pub fn new(name_prefix: &'static str) -> Self {
        Self { name_prefix, text: String::new() }
    }

    /// Appends a metric, with a line for each of `samples`. `help` must contain no backslash or line break.
    pub fn add_metric<'a>(
        &mut self,
        name: &str,
        metric_type: MetricType,
        help: &str,
        samples: impl IntoIterator<Item = (&'a LabelSet, impl Display)>,
    ) {
        let full_name = format!("{}{name}", self.name_prefix);
        let type_name = match metric_type {
            MetricType::Counter => "counter",
            MetricType::Gauge => "gauge",
        };

        self.text.push_str(&format!("# HELP {full_name} {help}\n# TYPE {full_name} {type_name}\n"));
        for (LabelSet(labels), value) in samples {
            self.text.push_str(&format!("{full_name}{{{labels}}} {value}\n"));
        }
    }

    /// Returns the encoded metrics.
    pub fn into_text(self) -> String {
        self.text
    }
}

/// Applies the only three escapes that the format defines. Prometheus rejects any other.
fn escape_label_value(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoder_writes_help_type_and_samples_with_escaped_label_values() {
        let labels = LabelSet::default().with_label("source", "a").with_label("target", "\"b\"\\\n\t");
        let mut encoder = MetricsEncoder::new("app_");

        encoder.add_metric("rows_total", MetricType::Counter, "Rows.", [(&labels, 7)]);
        encoder.add_metric("skew", MetricType::Gauge, "Skew.", [(&LabelSet::default(), 1.5)]);

        let expected_lines = [
            "# HELP app_rows_total Rows.\n",
            "# TYPE app_rows_total counter\n",
            "app_rows_total{source=\"a\",target=\"\\\"b\\\"\\\\\\n\t\"} 7\n",
            "# HELP app_skew Skew.\n",
            "# TYPE app_skew gauge\n",
            "app_skew{} 1.5\n",
        ];
        assert_eq!(encoder.into_text(), expected_lines.concat());
    }
}
