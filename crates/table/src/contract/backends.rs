//! A file system and a metastore that share one call counter, and inject a fault at a given call index.

use std::{
    collections::BTreeMap,
    fs, io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tdferry_core::{Error, ErrorKind, InputFile, OutputFile, Result};
use tdferry_hadoop::{
    HadoopEnvironment, HiveTableName,
    metastore::{Metastore, MetastorePartition, MetastoreTable},
    partition_name,
};
use tdferry_storage::{FileMetadata, FileSystem, LocalDisk, LockGuard, PutCondition, Storage};

/// The name of the only partition key of the test table.
pub const PARTITION_KEY: &str = "k";

/// The failure mode of a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// The call has no effect.
    Refused,
    /// The call takes effect and returns an error.
    ResponseLost,
    /// Neither the call nor any later call has an effect, so nothing is cleaned up.
    Killed,
}

/// A fault and the call at which it is injected.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub kind: FaultKind,
    pub call_index: usize,
}

/// The renames that the file system supports.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RenameSupport {
    /// Any rename, and the atomic exchange of two directories.
    Full,
    /// Any rename, but no exchange.
    WithoutExchange,
    /// No rename into the table's directory from its parent, as for a mount point.
    MountPoint,
}

/// The entries of a metastore that contains at most one table.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub table: Option<MetastoreTable>,
    /// Keyed by partition name.
    pub partitions: BTreeMap<String, MetastorePartition>,
}

/// One process's view of the local disk and an in-memory metastore.
pub struct TestBackend {
    call_count: AtomicUsize,
    fault: Option<Fault>,
    rename_support: RenameSupport,
    catalog: Arc<Mutex<Catalog>>,
}

impl TestBackend {
    /// Returns a backend that injects `fault` unless `fault` is `None`.
    pub fn new(fault: Option<Fault>, rename_support: RenameSupport, catalog: Arc<Mutex<Catalog>>) -> Arc<Self> {
        Arc::new(Self { call_count: AtomicUsize::new(0), fault, rename_support, catalog })
    }

    /// Returns an environment whose local disk and metastore are this backend.
    pub fn build_environment(self: &Arc<Self>) -> HadoopEnvironment {
        HadoopEnvironment::from_backends(self.clone(), Some(self.clone()))
    }

    /// Returns true if the call at the fault's index has been made.
    pub fn has_injected_fault(&self) -> bool {
        self.fault.is_some_and(|fault| self.call_count.load(Relaxed) > fault.call_index)
    }

    fn run_call<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let call_index = self.call_count.fetch_add(1, Relaxed);
        let is_affected = |fault: &Fault| {
            call_index == fault.call_index || (call_index > fault.call_index && fault.kind == FaultKind::Killed)
        };
        let Some(fault) = self.fault.filter(is_affected) else {
            return call();
        };

        if fault.kind == FaultKind::ResponseLost {
            let _ = call();
        }
        Err(io::Error::other("injected fault"))
    }

    fn run_metastore_call<T>(&self, call: impl FnOnce(&mut Catalog) -> T) -> Result<T> {
        let loses_response = self.fault.is_some_and(|fault| fault.kind == FaultKind::ResponseLost);
        let error_kind = if loses_response { ErrorKind::InDoubt } else { ErrorKind::Failed };

        self.run_call(|| Ok(call(&mut self.catalog.lock()))).map_err(|error| Error::from_source(error_kind, error))
    }
}

macro_rules! delegate_to_local_disk {
    ($($method:ident($($parameter:ident: $parameter_type:ty),*) -> $output:ty;)*) => {
        $(fn $method(&self, $($parameter: $parameter_type),*) -> io::Result<$output> {
            self.run_call(|| LocalDisk.$method($($parameter),*))
        })*
    };
}

impl Storage for TestBackend {
    delegate_to_local_disk! {
        read_metadata(path: &Path) -> Option<FileMetadata>;
        list_directory(path: &Path) -> Vec<FileMetadata>;
        open_file(path: &Path) -> Box<dyn InputFile>;
        create_file(path: &Path) -> Box<dyn OutputFile>;
        put_file(path: &Path, content: &mut dyn io::Read, condition: PutCondition) -> ();
        prepare_directory(path: &Path) -> ();
        delete_recursively(path: &Path) -> ();
    }

    // No test simulates a power failure, so this method and `sync_directory` omit the fsync.
    fn write_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.run_call(|| fs::write(path, bytes))
    }
}

impl FileSystem for TestBackend {
    delegate_to_local_disk! {
        create_directory(path: &Path) -> ();
        rename(from: &Path, to: &Path) -> ();
        replace_file(from: &Path, to: &Path) -> ();
        move_to_trash(path: &Path, original_path: &Path) -> ();
        delete_empty_directory(path: &Path) -> ();
        copy_permissions(from: &Path, to: &Path) -> ();
        has_quota_or_snapshots(directory: &Path) -> bool;
        try_lock(path: &Path) -> Option<LockGuard>;
    }

    fn sync_directory(&self, _directory: &Path) -> io::Result<()> {
        self.run_call(|| Ok(()))
    }

    fn exchange_directories(&self, first: &Path, second: &Path) -> io::Result<()> {
        self.run_call(|| {
            if self.rename_support == RenameSupport::WithoutExchange {
                return Err(io::ErrorKind::Unsupported.into());
            }
            LocalDisk.exchange_directories(first, second)
        })
    }

    fn can_rename_between(&self, _from: &Path, _into: &Path) -> io::Result<bool> {
        self.run_call(|| Ok(self.rename_support != RenameSupport::MountPoint))
    }
}

impl Metastore for TestBackend {
    fn get_database_location(&self, _database: &str) -> Result<Option<String>> {
        unreachable!("a table format does not look up databases")
    }

    fn create_database(&self, _database: &str, _owner: &str) -> Result<()> {
        unreachable!("a table format does not create databases")
    }

    fn get_table(&self, _table_name: &HiveTableName) -> Result<Option<MetastoreTable>> {
        self.run_metastore_call(|catalog| catalog.table.clone())
    }

    fn create_table(&self, table: &MetastoreTable) -> Result<()> {
        self.run_metastore_call(|catalog| assert_eq!(catalog.table.replace(table.clone()), None))
    }

    fn alter_table(&self, table: &MetastoreTable) -> Result<()> {
        self.run_metastore_call(|catalog| assert!(catalog.table.replace(table.clone()).is_some()))
    }

    fn drop_table(&self, _table_name: &HiveTableName) -> Result<()> {
        self.run_metastore_call(|catalog| *catalog = Catalog::default())
    }

    fn list_partition_names(&self, _table_name: &HiveTableName) -> Result<Vec<String>> {
        self.run_metastore_call(|catalog| catalog.partitions.keys().cloned().collect())
    }

    fn get_partitions(&self, _table_name: &HiveTableName, names: &[String]) -> Result<Vec<MetastorePartition>> {
        self.run_metastore_call(|catalog| {
            names.iter().filter_map(|name| catalog.partitions.get(name).cloned()).collect()
        })
    }

    fn add_partitions(&self, table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()> {
        self.alter_partitions(table_name, partitions)
    }

    fn alter_partitions(&self, _table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()> {
        self.run_metastore_call(|catalog| {
            for partition in partitions {
                let name = partition_name::format_name([(PARTITION_KEY, &*partition.values[0])]);
                catalog.partitions.insert(name, partition.clone());
            }
        })
    }
}
