//! Journals and manifests that released versions wrote must stay readable.

use serde_json::Value;
use tdferry_storage::versioned_json::{VersionedFormat, decode_json, encode_json};

use crate::{manifest::Manifest, rename::Journal};

const JOURNAL_JSON: &str = r#"{"version":1,"run_id":"r","job":"j","staging":"staging-1","steps":[
    {"action":"retire","staged":"old","live":""},{"action":"place","staged":"new/a","live":"k=1/a"},
    {"action":"exchange","staged":"new","live":""}],
    "registration":{"change":{"load":{"added":1}},
      "table":{"name":{"database":"d","name":"t"},"owner":"o","kind":"EXTERNAL_TABLE","created":7,"parameters":{"a":"b"},
        "descriptor":{"columns":[{"name":"c","type":"int","comment":"x"}],"location":"hdfs://n/t",
          "input_format":"i","output_format":"o","serde":"s","serde_parameters":{}},
        "partition_keys":[{"name":"k","type":"string","comment":null}]},
      "loaded":[{"values":["1"],"location":"hdfs://n/t/k=1","counts":{"files":1,"bytes":2,"rows":null}}]}}"#;

const MANIFEST_JSON: &str = r#"{"version":1,"layout":{"text":{"reader":"csv","field":",","line":"\n","escape":null,
    "enclosure":{"quote":"\"","always":false},"null_string":"null","null_non_string":"null","delimiter_replacement":null}},
    "columns":[{"name":"c","type":"DECIMAL(10,2)"}],"partition_keys":[],
    "loads":[{"run_id":"r","rows":2,"files":["part-m-00000"]}]}"#;

/// Asserts that decoding and encoding `json` is lossless, and that the same content is rejected as version 2.
fn assert_round_trip<T: VersionedFormat>(json: &str) {
    let encoded = encode_json(&decode_json::<T>(json.as_bytes()).unwrap()).unwrap();

    assert_eq!(serde_json::from_slice::<Value>(&encoded).unwrap(), json.parse::<Value>().unwrap());
    assert!(decode_json::<T>(json.replacen(":1,", ":2,", 1).as_bytes()).is_err());
}

#[test]
fn version_1_journal_round_trips() {
    let load_change = r#"{"load":{"added":1}}"#;

    for change in [load_change, r#"{"create":{"exclusively":true}}"#, r#""recreate""#] {
        assert_round_trip::<Journal>(&JOURNAL_JSON.replace(load_change, change));
    }
}

#[test]
fn version_1_manifest_round_trips() {
    assert_round_trip::<Manifest>(MANIFEST_JSON);
}
