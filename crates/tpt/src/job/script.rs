//! Generates a job's script and its variables file. This module implements all quoting for TPT.

use std::path::Path;

use super::{operator::TptOperator, options::AttributeValue, settings::TptSettings};
use crate::codec::{RecordLayout, WireType};

/// The name of the operator that connects to the database. That operator's log lines start with it.
pub(super) const DATABASE_OPERATOR_NAME: &str = "tdferry_database";
/// The name of the operator that reads or writes the records.
const FILE_OPERATOR_NAME: &str = "tdferry_file";
const SCHEMA_NAME: &str = "tdferry_row";
/// The schema of a consumer operator that accepts the schema of its producer.
const DEFERRED_SCHEMA: &str = "*";
/// The highest precision that the Export operator is allowed to send.
const MAX_DECIMAL_DIGITS: u8 = 38;

/// The TPT logon attributes and environment. It does not implement `Debug`, because it contains secrets.
#[derive(Clone, Default)]
pub struct LogonParameters {
    /// The operator attributes that are written to the script, such as `TdpId`.
    pub attributes: Vec<(&'static str, String)>,
    /// The operator attributes whose values are written only to the variables file.
    pub secrets: Vec<(&'static str, String)>,
    /// The environment variables that are set for `tbuild`.
    pub environment: Vec<(&'static str, String)>,
}

impl LogonParameters {
    /// Returns the content of the job variables file, which defines a variable for each secret.
    pub(super) fn build_variables_file(&self) -> String {
        let assignments: Vec<_> =
            self.secrets.iter().map(|(name, value)| format!("{name} = {}\n", quote_literal(value))).collect();

        assignments.join(",")
    }
}

/// The statement that a job executes.
pub enum TptStatement<'a> {
    /// Exports the result of this query.
    Select(&'a str),
    /// Inserts records into a table.
    Insert(LoadTarget),
}

/// The tables of a load job. All names must already be quoted for SQL.
pub struct LoadTarget {
    /// The table that receives the rows.
    pub table: String,
    /// The target column of each field.
    pub columns: Vec<String>,
    /// The restart log table, which TPT creates.
    pub log_table: String,
    /// The error tables, which TPT creates. The Stream operator uses only the first.
    pub error_tables: [String; 2],
    /// The number of rejected rows at which TPT aborts the job.
    pub error_limit: u64,
}

/// One attribute of an operator definition.
struct Attribute {
    data_type: &'static str,
    name: &'static str,
    /// The value in script syntax.
    expression: String,
}

/// The attributes of an operator. Setting an attribute again replaces it, because it may be declared only once.
#[derive(Default)]
struct OperatorAttributes {
    attributes: Vec<Attribute>,
}

impl OperatorAttributes {
    fn set_text(&mut self, name: &'static str, value: &str) {
        self.set_attribute(Attribute { data_type: "VARCHAR", name, expression: quote_literal(value) });
    }

    fn set_integer(&mut self, name: &'static str, value: impl ToString) {
        self.set_attribute(Attribute { data_type: "INTEGER", name, expression: value.to_string() });
    }

    /// Sets the attribute `name` to the job variable of the same name.
    fn set_from_variable(&mut self, name: &'static str) {
        self.set_attribute(Attribute { data_type: "VARCHAR", name, expression: format!("@{name}") });
    }

    fn set_attribute(&mut self, attribute: Attribute) {
        self.attributes.retain(|existing| existing.name != attribute.name);
        self.attributes.push(attribute);
    }

    /// Returns the DEFINE OPERATOR statement of an operator with these attributes.
    fn format_definition(&self, operator_name: &str, operator_type: &str, schema: &str) -> String {
        let declarations: Vec<_> = self
            .attributes
            .iter()
            .map(|Attribute { data_type, name, expression }| format!("    {data_type} {name} = {expression}"))
            .collect();

        format!(
            "  DEFINE OPERATOR {operator_name} TYPE {operator_type} SCHEMA {schema} ATTRIBUTES (\n{}\n  );\n",
            declarations.join(",\n")
        )
    }
}

impl TptSettings {
    /// Returns the script that executes `statement` and passes its records through the file or pipe at
    /// `records_path`. The script contains no secret.
    pub fn build_script(
        &self,
        logon: &LogonParameters,
        statement: &TptStatement<'_>,
        layout: &RecordLayout,
        records_path: &Path,
    ) -> String {
        let mut database_attributes = self.build_session_attributes(logon);

        let mut file_attributes = OperatorAttributes::default();
        file_attributes.set_text("FileName", &records_path.to_string_lossy());
        file_attributes.set_text("Format", &format!("{:?}", layout.framing));
        file_attributes.set_text("IndicatorMode", "Y");

        let job_body = match statement {
            TptStatement::Select(query) => format_export_body(query, database_attributes, file_attributes),
            TptStatement::Insert(target) => {
                set_load_attributes(&mut database_attributes, self.operator, target, layout);
                format_load_body(self.operator, target, database_attributes, file_attributes)
            }
        };

        // Fields are numbered, because column names could be TPT keywords.
        let fields: Vec<_> =
            (1..).zip(&layout.wire_types).map(|(number, wire_type)| format!("    c{number} {wire_type}")).collect();
        format!(
            "USING CHARACTER SET UTF8\nDEFINE JOB tdferry (\n  DEFINE SCHEMA {SCHEMA_NAME} (\n{}\n  );\n{job_body});\n",
            fields.join(",\n")
        )
    }

    /// Returns the attributes that every database operator has. The user's options override the defaults.
    fn build_session_attributes(&self, logon: &LogonParameters) -> OperatorAttributes {
        let mut attributes = OperatorAttributes::default();
        for (name, value) in &logon.attributes {
            attributes.set_text(name, value);
        }
        for (name, _) in &logon.secrets {
            attributes.set_from_variable(name);
        }

        attributes.set_integer("MaxSessions", self.max_sessions.max(self.options.get_min_sessions().unwrap_or(1)));
        attributes.set_text("DateForm", "integerDate");
        attributes.set_text("UnicodePassThrough", "On");

        for (name, value) in self.options.iter_attributes(self.operator) {
            match value {
                AttributeValue::Integer(digits) => attributes.set_integer(name, digits),
                AttributeValue::Text(text) => attributes.set_text(name, text),
            }
        }
        attributes
    }
}

/// Returns the operator definitions and the APPLY statement of a job that exports the result of `query`.
fn format_export_body(
    query: &str,
    mut database_attributes: OperatorAttributes,
    mut file_attributes: OperatorAttributes,
) -> String {
    database_attributes.set_integer("MaxDecimalDigits", MAX_DECIMAL_DIGITS);
    database_attributes.set_text("SelectStmt", &format!("{query}\n;"));
    file_attributes.set_text("OpenMode", "Write");

    let producer = database_attributes.format_definition(DATABASE_OPERATOR_NAME, "EXPORT", SCHEMA_NAME);
    let consumer = file_attributes.format_definition(FILE_OPERATOR_NAME, "DATACONNECTOR CONSUMER", DEFERRED_SCHEMA);
    format!(
        "{producer}{consumer}  APPLY TO OPERATOR ({FILE_OPERATOR_NAME}) \
         SELECT * FROM OPERATOR ({DATABASE_OPERATOR_NAME});\n"
    )
}

/// Returns the operator definitions and the APPLY statement of a job that loads `target` from a named pipe.
fn format_load_body(
    operator: TptOperator,
    target: &LoadTarget,
    database_attributes: OperatorAttributes,
    mut file_attributes: OperatorAttributes,
) -> String {
    file_attributes.set_text("OpenMode", "Read");
    file_attributes.set_text("AccessModuleName", "np_axsmod.so");
    file_attributes.set_text("AccessModuleInitStr", "ld=. fd=.");

    let placeholders: Vec<_> = (1..=target.columns.len()).map(|number| format!(":c{number}")).collect();
    let insert_statement =
        format!("INSERT INTO {} ({}) VALUES ({});", target.table, target.columns.join(", "), placeholders.join(", "));

    let operator_type = format!("{operator:?}").to_uppercase();
    let producer = file_attributes.format_definition(FILE_OPERATOR_NAME, "DATACONNECTOR PRODUCER", SCHEMA_NAME);
    let consumer = database_attributes.format_definition(DATABASE_OPERATOR_NAME, &operator_type, DEFERRED_SCHEMA);
    format!(
        "{producer}{consumer}  APPLY ({}) TO OPERATOR ({DATABASE_OPERATOR_NAME}) \
         SELECT * FROM OPERATOR ({FILE_OPERATOR_NAME});\n",
        quote_literal(&insert_statement)
    )
}

fn set_load_attributes(
    attributes: &mut OperatorAttributes,
    operator: TptOperator,
    target: &LoadTarget,
    layout: &RecordLayout,
) {
    let [first_error_table, second_error_table] = &target.error_tables;

    attributes.set_text("LogTable", &target.log_table);
    attributes.set_integer("ErrorLimit", target.error_limit.min(i32::MAX as u64));
    if operator == TptOperator::Load {
        attributes.set_text("TargetTable", &target.table);
        attributes.set_text("ErrorTable1", first_error_table);
        attributes.set_text("ErrorTable2", second_error_table);
    } else {
        attributes.set_text("ErrorTable", first_error_table);
    }

    if layout.wire_types.iter().any(|wire_type| matches!(wire_type, WireType::Lob { .. })) {
        attributes.set_text("DeleteLobDataFiles", "Yes");
    }
}

fn quote_literal(text: &str) -> String {
    format!("'{}'", escape_quotes(text))
}

/// Escapes the quotes in `text` for use in a string literal.
pub(super) fn escape_quotes(text: &str) -> String {
    text.replace('\'', "''")
}
