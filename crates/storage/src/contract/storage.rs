//! The contract of [`Storage`]. It assumes neither rename nor empty directories, so an object store can pass it.

use std::{
    io::{self, ErrorKind, Read},
    path::Path,
    sync::Barrier,
    thread,
};

use super::{list_names, read_file};
use crate::storage::{PutCondition, Storage};

const CONCURRENT_WRITER_COUNT: u8 = 8;

/// Runs each check of the [`Storage`] contract in a separate subdirectory of `root`, and then deletes it.
pub fn check_storage_contract(storage: &dyn Storage, root: &Path) {
    let checks = [
        check_create_file_rejects_existing_path,
        check_read_range_is_truncated_at_end_of_file,
        check_missing_file_is_not_found,
        check_listing_has_direct_children_in_order,
        check_prepare_directory_is_recursive_and_idempotent,
        check_delete_is_recursive_and_idempotent,
        check_put_if_absent_keeps_existing_file,
        check_put_always_replaces_existing_file,
        check_failed_put_changes_nothing,
        check_exactly_one_concurrent_put_succeeds,
    ];

    for (index, check) in checks.into_iter().enumerate() {
        let directory = root.join(format!("storage-{index}"));

        storage.prepare_directory(&directory).unwrap();
        check(storage, &directory);
        storage.delete_recursively(&directory).unwrap();
    }
}

fn check_create_file_rejects_existing_path(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");
    storage.write_file(&path, b"hello").unwrap();

    assert!(storage.create_file(&path).is_err());
    assert_eq!(read_file(storage, &path), b"hello");
}

fn check_read_range_is_truncated_at_end_of_file(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");
    storage.write_file(&path, b"hello").unwrap();

    assert_eq!(storage.read_range(&path, 1..3).unwrap(), b"el");
    assert_eq!(storage.read_range(&path, 3..99).unwrap(), b"lo");
    assert_eq!(storage.read_range(&path, 9..99).unwrap(), b"");
}

fn check_missing_file_is_not_found(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("missing");

    assert_eq!(storage.read_metadata(&path).unwrap(), None);
    assert_eq!(storage.read_range(&path, 0..1).unwrap_err().kind(), ErrorKind::NotFound);
}

fn check_listing_has_direct_children_in_order(storage: &dyn Storage, directory: &Path) {
    storage.write_file(&directory.join("c"), b"").unwrap();
    storage.prepare_directory(&directory.join("b")).unwrap();
    storage.write_file(&directory.join("b/nested"), b"").unwrap();
    storage.write_file(&directory.join("a"), b"hello").unwrap();

    assert_eq!(list_names(storage, directory), ["a", "b", "c"]);

    let children = storage.list_directory(directory).unwrap();
    assert!(!children[0].is_directory);
    assert_eq!(children[0].length, 5);
    assert!(children[1].is_directory);
}

fn check_prepare_directory_is_recursive_and_idempotent(storage: &dyn Storage, directory: &Path) {
    let nested_directory = directory.join("a/b/c");

    storage.prepare_directory(&nested_directory).unwrap();
    storage.write_file(&nested_directory.join("file"), b"").unwrap();
    storage.prepare_directory(&nested_directory).unwrap();

    assert_eq!(list_names(storage, &nested_directory), ["file"]);
}

fn check_delete_is_recursive_and_idempotent(storage: &dyn Storage, directory: &Path) {
    let tree = directory.join("tree");
    storage.prepare_directory(&tree).unwrap();
    storage.write_file(&tree.join("file"), b"").unwrap();
    storage.write_file(&directory.join("tree-sibling"), b"").unwrap();

    storage.delete_recursively(&tree).unwrap();
    storage.delete_recursively(&tree).unwrap();

    assert_eq!(list_names(storage, directory), ["tree-sibling"]);
}

fn check_put_if_absent_keeps_existing_file(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");
    put_bytes(storage, &path, b"first", PutCondition::IfAbsent).unwrap();

    let error = put_bytes(storage, &path, b"second", PutCondition::IfAbsent).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_only_file_contains(storage, &path, b"first");
}

fn check_put_always_replaces_existing_file(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");

    put_bytes(storage, &path, b"first", PutCondition::Always).unwrap();
    put_bytes(storage, &path, b"new", PutCondition::Always).unwrap();

    assert_only_file_contains(storage, &path, b"new");
}

fn check_failed_put_changes_nothing(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");
    storage.write_file(&path, b"first").unwrap();

    let mut failing_content = b"partial".chain(FailingReader);
    assert!(storage.put_file(&path, &mut failing_content, PutCondition::Always).is_err());

    assert_only_file_contains(storage, &path, b"first");
}

fn check_exactly_one_concurrent_put_succeeds(storage: &dyn Storage, directory: &Path) {
    let path = directory.join("file");
    let start_barrier = Barrier::new(CONCURRENT_WRITER_COUNT.into());
    let put_writer_id = |writer_id: u8| {
        start_barrier.wait();
        put_bytes(storage, &path, &[writer_id], PutCondition::IfAbsent)
    };

    let mut successful_writer_ids = Vec::new();
    thread::scope(|scope| {
        let writers: Vec<_> =
            (0..CONCURRENT_WRITER_COUNT).map(|writer_id| scope.spawn(move || put_writer_id(writer_id))).collect();

        for (writer_id, writer) in (0..).zip(writers) {
            match writer.join().unwrap() {
                Ok(()) => successful_writer_ids.push(writer_id),
                Err(error) => assert_eq!(error.kind(), ErrorKind::AlreadyExists),
            }
        }
    });

    assert_eq!(successful_writer_ids.len(), 1);
    assert_only_file_contains(storage, &path, &successful_writer_ids);
}

fn put_bytes(storage: &dyn Storage, path: &Path, mut content: &[u8], condition: PutCondition) -> io::Result<()> {
    storage.put_file(path, &mut content, condition)
}

/// Asserts that `path` has `expected_content`, and that no temporary file remains in its directory.
#[track_caller]
fn assert_only_file_contains(storage: &dyn Storage, path: &Path, expected_content: &[u8]) {
    assert_eq!(read_file(storage, path), expected_content);
    assert_eq!(list_names(storage, path.parent().unwrap()), [path.file_name().unwrap()]);
}

/// A reader whose every read fails.
struct FailingReader;

impl Read for FailingReader {
    fn read(&mut self, _buffer: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("injected read error"))
    }
}
