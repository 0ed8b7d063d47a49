//! CREATE, DROP and COMMENT, each translated to a batch of SQLite statements.

use super::parser::{Parser, QualifiedName};
use crate::{
    catalog::{CatalogObject, ObjectKind, TYPES_DATABASE},
    error::{Diagnostic, Result, code},
};

impl Parser<'_> {
    /// Parses a data definition statement.
    pub fn parse_ddl(&mut self) -> Result<String> {
        if self.accept_phrase("CREATE VIEW") {
            let view_name = self.parse_unused_name()?;
            self.parse_view_definition(view_name)
        } else if self.accept_phrase("REPLACE VIEW") {
            let view_name = self.parse_qualified_name()?;
            self.parse_view_definition(view_name)
        } else if self.accept_phrase("CREATE TYPE") {
            self.parse_create_type()
        } else if self.accept_phrase("CREATE DATABASE") {
            self.parse_create_database()
        } else if self.accept_phrase("CREATE") {
            self.parse_create_table()
        } else if self.accept_any(&["DROP TABLE", "DROP VIEW"]).is_some() {
            self.parse_drop_relation()
        } else if self.accept_phrase("DROP TYPE") {
            let type_name = self.parse_qualified_name()?.name;
            Ok(self.get_accessible_object(TYPES_DATABASE, &type_name)?.build_drop_sql())
        } else if self.accept_phrase("COMMENT") {
            self.parse_comment()
        } else {
            Err(self.build_expected_error("a statement"))
        }
    }

    /// Parses the name of an object that is being created. Fails if an object with that name exists.
    pub fn parse_unused_name(&mut self) -> Result<QualifiedName> {
        let new_name = self.parse_qualified_name()?;

        if self.get_context()?.find_object(&new_name.database, &new_name.name)?.is_some() {
            let message = format!("Table '{}' already exists.", new_name.name);
            return Err(Diagnostic::from_database(code::TABLE_EXISTS, message));
        }
        Ok(new_name)
    }

    fn parse_view_definition(&mut self, QualifiedName { database, name }: QualifiedName) -> Result<String> {
        let column_names = self.parse_optional_list(Self::parse_name)?;
        self.expect_phrase("AS")?;

        let query_position = self.position;
        self.parse_locking_modifiers()?;
        let mut columns = self.parse_subquery()?.columns;
        for (column, column_name) in columns.iter_mut().zip(column_names) {
            column.name = column_name;
        }

        let kind = ObjectKind::View {
            query: self.join_lexemes_since(query_position, " "),
            default_database: self.default_database.clone(),
        };
        CatalogObject { database, name, kind, columns }.build_save_sql()
    }

    fn parse_create_type(&mut self) -> Result<String> {
        let name = self.parse_qualified_name()?.name;
        self.expect_phrase("AS")?;
        self.parse_data_type()?;
        let is_array = self.expect_any(&["ARRAY", "FINAL"])? == "ARRAY";
        while self.accept_phrase("[") {
            self.parse_integer()?;
            self.expect_phrase("]")?;
        }

        let kind = ObjectKind::Type { is_array };
        CatalogObject { database: TYPES_DATABASE.into(), name, kind, columns: Vec::new() }.build_save_sql()
    }

    fn parse_create_database(&mut self) -> Result<String> {
        let database = self.parse_name()?;

        // The owner and the space limits have no effect on the stand-in.
        while self.peek_token(0).is_some() {
            self.position += 1;
        }

        CatalogObject { database, name: String::new(), kind: ObjectKind::Database, columns: Vec::new() }
            .build_save_sql()
    }

    /// Parses the name in DROP TABLE or DROP VIEW, and immediately deletes the object's load lock and row counter.
    fn parse_drop_relation(&mut self) -> Result<String> {
        let QualifiedName { database, name } = self.parse_qualified_name()?;
        let object = self.get_object(&database, &name)?;

        let context = self.get_context()?;
        context.release_load_lock(&object)?;
        if let Some(row_counter) = context.find_row_counter(&object.name) {
            row_counter.delete_file()?;
        }
        Ok(object.build_drop_sql())
    }

    /// Parses a COMMENT statement after its keyword. Only column comments are stored.
    fn parse_comment(&mut self) -> Result<String> {
        self.accept_phrase("ON");
        if self.expect_any(&["COLUMN", "TABLE", "VIEW"])? != "COLUMN" {
            self.parse_object_reference()?;
            self.parse_comment_text()?;
            return Ok(String::new());
        }

        // The name `database.table.column` has a second dot three tokens ahead.
        let has_database = self.peek_token(3) == self.peek_token(1);
        let mut object = if has_database {
            self.parse_object_reference()?
        } else {
            let name = self.parse_name()?;
            self.get_accessible_object(&self.default_database, &name)?
        };
        self.expect_phrase(".")?;
        let column_index = self.parse_column_index(&object.columns)?;

        object.columns[column_index].comment = Some(self.parse_comment_text()?);
        object.build_save_sql()
    }

    fn parse_comment_text(&mut self) -> Result<String> {
        self.accept_any(&["IS", "AS"]);
        self.parse_string()
    }
}
