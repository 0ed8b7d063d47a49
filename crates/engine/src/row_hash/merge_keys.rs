//! Finds the rows that a newer row with the same key supersedes.
//!
//! The hash of each key is written to one of many buckets in a spill file. The buckets are then compared one at a
//! time, so memory usage is limited to one bucket's new keys per thread, and one bit per row.

use std::{
    array,
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::HashMap;
use tdferry_core::{CancellationToken, Column, Context, Result, threads::map_in_parallel};
use tdferry_formats::read::FileField;
use tdferry_table::scan::DataFile;

use super::hash::hash_rows;
use crate::mapping::StrictReader;

/// The most significant byte of a hash is its bucket's index.
const BUCKET_COUNT: usize = 1 << u8::BITS;
const HASH_BYTES: usize = size_of::<u128>();
/// A record is a key's hash and the row's index in its file, both little-endian.
const RECORD_BYTES: usize = HASH_BYTES + size_of::<u64>();
const MAX_CHUNK_BYTES: usize = 1024 * RECORD_BYTES;
const BITS_PER_WORD: u64 = u64::BITS as u64;

/// One bit for each row of a file, which is set if the row is superseded.
pub struct DeletionBitmap {
    /// The number of rows in the file.
    pub row_count: u64,
    words: Vec<AtomicU64>,
}

impl DeletionBitmap {
    fn new(row_count: u64) -> Self {
        Self { row_count, words: (0..row_count.div_ceil(BITS_PER_WORD)).map(|_| AtomicU64::new(0)).collect() }
    }

    /// Returns true if a newer row has the key of the row at `row_index`.
    pub fn is_superseded(&self, row_index: u64) -> bool {
        let word = self.words[(row_index / BITS_PER_WORD) as usize].load(Relaxed);
        (word >> (row_index % BITS_PER_WORD)) & 1 == 1
    }

    /// Returns the number of superseded rows.
    pub fn count_superseded_rows(&self) -> u64 {
        self.words.iter().map(|word| u64::from(word.load(Relaxed).count_ones())).sum()
    }

    fn mark_superseded(&self, row_index: u64) {
        self.words[(row_index / BITS_PER_WORD) as usize].fetch_or(1 << (row_index % BITS_PER_WORD), Relaxed);
    }
}

/// One file of a merge.
#[derive(Clone, Copy)]
pub struct MergeInput<'a> {
    /// The file.
    pub input: &'a DataFile,
    /// The partition keys of the file's scan.
    pub keys: &'a [FileField],
    /// True if the file has new rows, false if it has the target's existing rows.
    pub is_new: bool,
}

/// Compares the keys of the files of a merge.
pub struct KeyComparison<'a> {
    /// The reader of the files.
    pub reader: &'a StrictReader<'a>,
    /// The columns of the rows.
    pub columns: &'a [Column],
    /// The indices in `columns` of the merge key's columns.
    pub key_indices: &'a [usize],
    /// The number of files or buckets that are processed concurrently.
    pub thread_count: usize,
    /// The local directory for the spill file.
    pub temp_directory: &'a Path,
}

impl KeyComparison<'_> {
    /// Returns the superseded rows of each of `files`.
    ///
    /// If several new rows have the same key, the last row is retained. Existing rows never supersede each other.
    pub fn find_superseded_rows(
        &self,
        files: &[MergeInput<'_>],
        cancellation: &CancellationToken,
    ) -> Result<Vec<DeletionBitmap>> {
        let spill_file = SpillFile::create(self.temp_directory)?;
        let spilled_files =
            map_in_parallel(files, self.thread_count, |_, file| self.spill_keys(file, &spill_file, cancellation))?;

        map_in_parallel(&[(); BUCKET_COUNT], self.thread_count, |bucket_index, ()| {
            compare_bucket(&spill_file, &spilled_files, bucket_index)?;
            cancellation.check_cancelled()
        })?;

        Ok(spilled_files.into_iter().map(|file| file.deletions).collect())
    }

    /// Writes one record for each row of `file` to `spill_file`.
    fn spill_keys(
        &self,
        file: &MergeInput<'_>,
        spill_file: &SpillFile<'_>,
        cancellation: &CancellationToken,
    ) -> Result<SpilledKeys> {
        let mut buffers = vec![Vec::new(); BUCKET_COUNT];
        let mut chunks_by_bucket = vec![Vec::new(); BUCKET_COUNT];
        let mut row_index = 0u64;

        let row_count = self.reader.read_file(file.input, file.keys, self.key_indices, &mut |arrays| {
            let key_types = self.key_indices.iter().map(|&index| self.columns[index].hive_type);

            for hash in hash_rows(&arrays, key_types) {
                let bucket_index = (hash >> (u128::BITS - u8::BITS)) as usize;
                let buffer = &mut buffers[bucket_index];
                buffer.extend(hash.to_le_bytes());
                buffer.extend(row_index.to_le_bytes());
                row_index += 1;

                if buffer.len() == MAX_CHUNK_BYTES {
                    chunks_by_bucket[bucket_index].push(spill_file.append_chunk(buffer)?);
                    buffer.clear();
                }
            }
            cancellation.check_cancelled()
        })?;

        for (buffer, chunks) in buffers.iter().zip(&mut chunks_by_bucket) {
            if !buffer.is_empty() {
                chunks.push(spill_file.append_chunk(buffer)?);
            }
        }
        Ok(SpilledKeys { is_new: file.is_new, chunks_by_bucket, deletions: DeletionBitmap::new(row_count) })
    }
}

/// The keys of one data file.
struct SpilledKeys {
    is_new: bool,
    chunks_by_bucket: Vec<Vec<ChunkRange>>,
    deletions: DeletionBitmap,
}

/// A row of one of the files.
struct RowAddress {
    file_index: usize,
    row_index: u64,
}

/// Marks the superseded rows among those whose keys are in the bucket `bucket_index`.
fn compare_bucket(spill_file: &SpillFile<'_>, files: &[SpilledKeys], bucket_index: usize) -> Result<()> {
    let mut newest_rows = HashMap::default();

    for (file_index, file) in files.iter().enumerate().filter(|(_, file)| file.is_new) {
        spill_file.read_records(&file.chunks_by_bucket[bucket_index], |hash, row_index| {
            if let Some(earlier_row) = newest_rows.insert(hash, RowAddress { file_index, row_index }) {
                files[earlier_row.file_index].deletions.mark_superseded(earlier_row.row_index);
            }
        })?;
    }

    for file in files.iter().filter(|file| !file.is_new) {
        spill_file.read_records(&file.chunks_by_bucket[bucket_index], |hash, row_index| {
            if newest_rows.contains_key(&hash) {
                file.deletions.mark_superseded(row_index);
            }
        })?;
    }
    Ok(())
}

/// The position in the spill file of consecutive records of one bucket.
#[derive(Clone, Copy)]
struct ChunkRange {
    offset: u64,
    length: u32,
}

/// An anonymous temporary file to which several threads append chunks.
struct SpillFile<'a> {
    file: File,
    length: AtomicU64,
    directory: &'a Path,
}

impl<'a> SpillFile<'a> {
    fn create(directory: &'a Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).context(|| describe_write_failure(directory))?;
        Ok(Self { file, length: AtomicU64::new(0), directory })
    }

    fn append_chunk(&self, chunk: &[u8]) -> Result<ChunkRange> {
        let offset = self.length.fetch_add(chunk.len() as u64, Relaxed);
        self.file.write_all_at(chunk, offset).context(|| describe_write_failure(self.directory))?;

        Ok(ChunkRange { offset, length: chunk.len() as u32 })
    }

    /// Calls `visit_record` with the hash and the row index of each record in `chunks`.
    ///
    /// The hash is passed as bytes, which need less alignment in a map than a `u128`.
    fn read_records(&self, chunks: &[ChunkRange], mut visit_record: impl FnMut([u8; HASH_BYTES], u64)) -> Result<()> {
        let mut buffer = [0; MAX_CHUNK_BYTES];

        for &ChunkRange { offset, length } in chunks {
            let chunk = &mut buffer[..length as usize];
            self.file.read_exact_at(chunk, offset).context(|| "cannot read the merge keys from their spill file")?;

            let (records, _) = chunk.as_chunks::<RECORD_BYTES>();
            for record in records {
                let hash = array::from_fn(|index| record[index]);
                let row_index = u64::from_le_bytes(array::from_fn(|index| record[HASH_BYTES + index]));
                visit_record(hash, row_index);
            }
        }
        Ok(())
    }
}

fn describe_write_failure(directory: &Path) -> String {
    format!("cannot write the merge keys to a spill file in {}", directory.display())
}
