//! Finds and removes, before the commit, the staged rows that the target would reject as duplicates.

use std::mem;

use tdferry_core::{Result, SourceType};

use super::{
    commit::LoadMode,
    sql_fragments::{LINE_COLUMN, SPLIT_COLUMN, build_column_list, build_join_condition},
    staging::{StagingKind, StagingTable},
};
use crate::{catalog::TargetColumn, dialect::SqlDialect, session::Session};

const MAX_LINES_PER_DELETE: usize = 1000;
const MAX_ROWS_PER_CALLBACK: usize = 50_000;

/// A callback that receives a split index and a batch of that split's duplicate rows.
type DuplicateHandler<'a> = &'a mut dyn FnMut(usize, Vec<DuplicateKey>) -> Result<()>;

/// A staged row whose key is not unique.
pub struct DuplicateKey {
    /// The row's line or record number.
    pub line: u64,
    /// The indices of the key's columns among the loaded columns.
    pub key_indices: Vec<usize>,
    /// True if the key conflicts with a target row, and false if it conflicts with an earlier input row.
    pub is_in_target: bool,
    /// The values of the loaded columns, as text.
    pub values: Vec<Option<String>>,
}

/// Loaded columns whose values must be unique.
struct UniqueKey {
    column_indices: Vec<usize>,
    /// The key is the whole row of a SET table.
    is_whole_row: bool,
}

/// The rows that a staged row is compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ComparisonScope {
    TargetRows,
    StagedRows,
}

struct RowId {
    split: u64,
    line: u64,
}

impl StagingTable {
    /// Passes each duplicate row to `on_duplicates` and deletes it. Of input rows with equal keys, the first is kept.
    pub fn remove_duplicate_keys(
        &self,
        session: &Session,
        mode: &LoadMode,
        on_duplicates: DuplicateHandler<'_>,
    ) -> Result<()> {
        let keys = self.list_unique_keys(mode);

        // The target is checked first, so that a row rejected there is not compared with staged rows on another key.
        if *mode == LoadMode::Insert {
            for key in &keys {
                self.remove_duplicates(session, key, ComparisonScope::TargetRows, on_duplicates)?;
            }
        }
        for key in &keys {
            self.remove_duplicates(session, key, ComparisonScope::StagedRows, on_duplicates)?;
        }
        Ok(())
    }

    /// Returns the keys that must be unique and whose columns are all loaded.
    fn list_unique_keys(&self, mode: &LoadMode) -> Vec<UniqueKey> {
        let target = &self.target;
        let resolve_key = |names: &[String], is_whole_row| {
            let indices = names.iter().map(|name| self.columns.iter().position(|column| column.name == *name));
            Some(UniqueKey { column_indices: indices.collect::<Option<_>>()?, is_whole_row })
        };

        if self.kind == StagingKind::UserProvided {
            return Vec::new();
        }
        if let LoadMode::Update { key, .. } = mode {
            return Vec::from_iter(resolve_key(key, false));
        }

        let is_comparable = |column: &TargetColumn| {
            !matches!(column.source_type, SourceType::LongText(_) | SourceType::Blob | SourceType::UserDefined(_))
        };
        if target.is_set
            && target.unique_keys.is_empty()
            && !target.primary_index.is_empty()
            && target.columns.iter().all(is_comparable)
        {
            let all_names: Vec<_> = target.columns.iter().map(|column| column.name.clone()).collect();
            return Vec::from_iter(resolve_key(&all_names, true));
        }
        target.unique_keys.iter().filter_map(|key| resolve_key(key, false)).collect()
    }

    fn iter_key_columns(&self, key: &UniqueKey) -> impl Iterator<Item = &TargetColumn> {
        key.column_indices.iter().map(|&index| &self.columns[index])
    }

    /// Returns the FROM and WHERE clauses for the staged rows whose `key` is in the target.
    fn build_target_join(&self, key: &UniqueKey) -> String {
        // An equijoin on the index columns minimizes the join cost. The database detects duplicate NULLs in them.
        let (index_names, other_names): (Vec<_>, Vec<_>) = self
            .iter_key_columns(key)
            .map(|column| &column.name)
            .partition(|name| !key.is_whole_row || self.target.primary_index.contains(name));

        let mut condition = build_join_condition(self.get_dialect(), index_names);
        for name in other_names {
            let column = self.get_dialect().quote_identifier(name);
            condition += &format!(" AND (t.{column} = s.{column} OR t.{column} IS NULL AND s.{column} IS NULL)");
        }

        format!(
            "{} AS s JOIN {} AS t ON {condition} WHERE {}",
            self.quote_name(),
            self.quote_target_name(),
            self.build_data_condition()
        )
    }

    /// Returns the FROM and WHERE clauses for the staged rows that duplicate an earlier staged row on `key`.
    fn build_self_join(&self, key: &UniqueKey) -> String {
        let dialect = self.get_dialect();
        let table = self.quote_name();
        let data_condition = self.build_data_condition();
        let key_list = build_column_list(dialect, "", self.iter_key_columns(key));

        // Only Teradata treats two NULLs as duplicates.
        let mut ranked_condition = data_condition.clone();
        if dialect != SqlDialect::Teradata {
            for column in self.iter_key_columns(key) {
                ranked_condition += &format!(" AND s.{} IS NOT NULL", dialect.quote_identifier(&column.name));
            }
        }

        format!(
            "(SELECT {SPLIT_COLUMN}, {LINE_COLUMN}, \
             ROW_NUMBER() OVER (PARTITION BY {key_list} ORDER BY {SPLIT_COLUMN}, {LINE_COLUMN}) AS tdferry_rank \
             FROM {table} AS s WHERE {ranked_condition}) AS r \
             JOIN {table} AS s ON s.{SPLIT_COLUMN} = r.{SPLIT_COLUMN} AND s.{LINE_COLUMN} = r.{LINE_COLUMN} \
             WHERE r.tdferry_rank > 1 AND {data_condition}"
        )
    }

    fn remove_duplicates(
        &self,
        session: &Session,
        key: &UniqueKey,
        scope: ComparisonScope,
        on_duplicates: DuplicateHandler<'_>,
    ) -> Result<()> {
        let is_in_target = scope == ComparisonScope::TargetRows;
        let clauses = if is_in_target { self.build_target_join(key) } else { self.build_self_join(key) };
        let select_list = build_column_list(self.get_dialect(), "s.", &self.columns);
        let mut reader = session.open_query(&format!(
            "SELECT s.{SPLIT_COLUMN}, s.{LINE_COLUMN}, {select_list} FROM {clauses} ORDER BY 1, 2"
        ))?;

        let parse_number =
            |value: &Option<String>| value.as_ref().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let mut row_ids: Vec<RowId> = Vec::new();
        let mut pending_rows = Vec::new();

        while let Some(mut row) = reader.read_row()? {
            let values = row.split_off(2);
            let row_id = RowId { split: parse_number(&row[0]), line: parse_number(&row[1]) };

            if let Some(previous) = row_ids.last()
                && (previous.split != row_id.split || pending_rows.len() == MAX_ROWS_PER_CALLBACK)
            {
                on_duplicates(previous.split as usize, mem::take(&mut pending_rows))?;
            }
            pending_rows.push(DuplicateKey {
                line: row_id.line,
                key_indices: key.column_indices.clone(),
                is_in_target,
                values,
            });
            row_ids.push(row_id);
        }
        drop(reader);

        if let Some(last_row) = row_ids.last() {
            on_duplicates(last_row.split as usize, pending_rows)?;
        }
        self.delete_rows_by_id(session, &row_ids)
    }

    /// `row_ids` must be sorted by split.
    fn delete_rows_by_id(&self, session: &Session, row_ids: &[RowId]) -> Result<()> {
        let table = self.quote_name();

        for split_rows in row_ids.chunk_by(|previous, next| previous.split == next.split) {
            let split = split_rows[0].split;
            for chunk in split_rows.chunks(MAX_LINES_PER_DELETE) {
                let lines = chunk.iter().map(|row_id| row_id.line.to_string()).collect::<Vec<_>>().join(", ");
                session.run_sql(&format!(
                    "DELETE FROM {table} WHERE {SPLIT_COLUMN} = {split} AND {LINE_COLUMN} IN ({lines})"
                ))?;
            }
        }
        Ok(())
    }
}
