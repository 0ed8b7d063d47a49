//! A JSON value with the metadata that the listener assigned on arrival.

use std::{borrow::Cow, error::Error, time::UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

/// The buffer capacity in bytes that is reserved for the metadata of a serialized message.
const METADATA_CAPACITY: usize = 128;

/// A JSON value with its metadata.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonMessage<'a> {
    /// The identifier of the message.
    pub uuid: Uuid,
    /// The identifier of the source that received the message.
    pub source_id: Cow<'a, str>,
    /// The time of arrival, in microseconds since the Unix epoch.
    pub time: i64,
    /// The JSON value, on one line.
    pub data: &'a str,
}

/// The members of a serialized message.
#[derive(Deserialize)]
struct SerializedMessage<'a> {
    uuid: &'a str,
    #[serde(borrow)]
    source_id: Cow<'a, str>,
    time: &'a str,
    data: &'a RawValue,
}

impl<'a> JsonMessage<'a> {
    /// Returns the current time in microseconds since the Unix epoch.
    pub fn get_current_time() -> i64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
    }

    /// Serializes the message as one object that starts with `extra_members`, each a name and a string value.
    pub fn to_json(&self, extra_members: &[(&str, &str)]) -> String {
        let time = self.format_time();
        let mut uuid_buffer = Uuid::encode_buffer();
        let uuid: &str = self.uuid.hyphenated().encode_lower(&mut uuid_buffer);
        let metadata = [("uuid", uuid), ("source_id", &self.source_id), ("time", &time)];

        let mut json = Vec::with_capacity(self.data.len() + METADATA_CAPACITY);
        json.push(b'{');
        for (name, value) in extra_members.iter().chain(&metadata) {
            json.push(b'"');
            json.extend_from_slice(name.as_bytes());
            json.extend_from_slice(b"\":");
            serde_json::to_writer(&mut json, value).expect("writing a string to memory cannot fail");
            json.push(b',');
        }
        json.extend_from_slice(b"\"data\":");
        json.extend_from_slice(self.data.as_bytes());
        json.push(b'}');

        String::from_utf8(json).expect("only UTF-8 was written")
    }

    /// Parses the output of [`Self::to_json`].
    pub(super) fn from_json(json: &'a str) -> Result<Self, Box<dyn Error>> {
        let SerializedMessage { uuid, source_id, time, data } = serde_json::from_str(json)?;
        let time = DateTime::parse_from_rfc3339(time)?.timestamp_micros();

        Ok(Self { uuid: uuid.parse()?, source_id, time, data: data.get() })
    }

    /// Returns the time of arrival in RFC 3339 format, in UTC and with microseconds.
    pub(super) fn format_time(&self) -> String {
        DateTime::from_timestamp_micros(self.time).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Micros, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_round_trips_through_json() {
        let message = JsonMessage { uuid: Uuid::from_u128(7), source_id: "a\"b".into(), time: -1, data: "[1.10, {}]" };
        let json = message.to_json(&[("reason", "a\nb")]);

        assert_eq!(JsonMessage::from_json(&json).unwrap(), message);
    }
}
