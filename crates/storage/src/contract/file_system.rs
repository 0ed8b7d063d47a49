//! The contract of [`FileSystem`]: directories, rename, permissions, trash and locks.

use std::{io::ErrorKind, path::Path};

use super::{list_names, read_file};
use crate::file_system::FileSystem;

/// Runs each check of the [`FileSystem`] contract in a separate subdirectory of `root`, and then deletes that
/// subdirectory.
///
/// A file system must also pass [`check_storage_contract`](super::check_storage_contract).
pub fn check_file_system_contract(file_system: &dyn FileSystem, root: &Path) {
    let checks = [
        check_create_directory_is_idempotent,
        check_parent_directory_is_required,
        check_missing_directory_is_not_found,
        check_sibling_directory_can_be_a_replacement,
        check_rename_rejects_existing_destination,
        check_rename_moves_directory_with_its_files,
        check_replace_file_overwrites_destination,
        check_delete_empty_directory_rejects_files,
        check_move_to_trash_removes_path,
        check_lock_is_exclusive_and_leaves_no_file,
    ];

    for (index, check) in checks.into_iter().enumerate() {
        let directory = root.join(format!("file-system-{index}"));

        file_system.create_directory(&directory).unwrap();
        check(file_system, &directory);
        file_system.delete_recursively(&directory).unwrap();
    }
}

fn check_create_directory_is_idempotent(file_system: &dyn FileSystem, directory: &Path) {
    file_system.create_directory(&directory.join("child")).unwrap();
    file_system.create_directory(&directory.join("child")).unwrap();

    assert_eq!(list_names(file_system, directory), ["child"]);
}

fn check_parent_directory_is_required(file_system: &dyn FileSystem, directory: &Path) {
    let path = directory.join("missing/child");

    assert!(file_system.create_directory(&path).is_err());
    assert!(file_system.write_file(&path, b"").is_err());
}

fn check_missing_directory_is_not_found(file_system: &dyn FileSystem, directory: &Path) {
    let path = directory.join("missing");

    assert_eq!(file_system.list_directory(&path).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(file_system.rename(&path, &directory.join("renamed")).unwrap_err().kind(), ErrorKind::NotFound);
}

fn check_sibling_directory_can_be_a_replacement(file_system: &dyn FileSystem, directory: &Path) {
    let original = directory.join("original");
    let replacement = directory.join("replacement");
    file_system.create_directory(&original).unwrap();
    file_system.create_directory(&replacement).unwrap();

    assert!(file_system.can_rename_between(&original, &replacement).unwrap());
    assert!(!file_system.has_quota_or_snapshots(&original).unwrap());
    file_system.copy_permissions(&original, &replacement).unwrap();
}

fn check_rename_rejects_existing_destination(file_system: &dyn FileSystem, directory: &Path) {
    let source = directory.join("source");
    let destination = directory.join("destination");
    file_system.create_directory(&source).unwrap();
    file_system.create_directory(&destination).unwrap();

    assert!(file_system.rename(&source, &destination).is_err(), "rename must not replace even an empty directory");
}

fn check_rename_moves_directory_with_its_files(file_system: &dyn FileSystem, directory: &Path) {
    let source = directory.join("source");
    let destination = directory.join("destination");
    file_system.create_directory(&source).unwrap();
    file_system.write_file(&source.join("file"), b"hello").unwrap();

    file_system.rename(&source, &destination).unwrap();

    assert_eq!(file_system.read_metadata(&source).unwrap(), None);
    assert_eq!(list_names(file_system, &destination), ["file"]);
    assert_eq!(read_file(file_system, &destination.join("file")), b"hello");
}

fn check_replace_file_overwrites_destination(file_system: &dyn FileSystem, directory: &Path) {
    let source = directory.join("source");
    let destination = directory.join("destination");

    // The destination is absent in the first iteration and exists in the second.
    for content in [b"old", b"new"] {
        file_system.write_file(&source, content).unwrap();
        file_system.replace_file(&source, &destination).unwrap();

        assert_eq!(list_names(file_system, directory), ["destination"]);
        assert_eq!(read_file(file_system, &destination), content);
    }
}

fn check_delete_empty_directory_rejects_files(file_system: &dyn FileSystem, directory: &Path) {
    let path = directory.join("file");
    file_system.write_file(&path, b"").unwrap();
    assert!(file_system.delete_empty_directory(directory).is_err());

    file_system.delete_recursively(&path).unwrap();
    file_system.delete_empty_directory(directory).unwrap();
    assert!(!file_system.exists(directory).unwrap());
}

fn check_move_to_trash_removes_path(file_system: &dyn FileSystem, directory: &Path) {
    let path = directory.join("replaced");
    file_system.create_directory(&path).unwrap();

    file_system.move_to_trash(&path, &directory.join("original")).unwrap();

    assert_eq!(file_system.list_directory(directory).unwrap(), []);
}

fn check_lock_is_exclusive_and_leaves_no_file(file_system: &dyn FileSystem, directory: &Path) {
    let lock_path = directory.join("lock");

    let guard = file_system.try_lock(&lock_path).unwrap().unwrap();
    assert!(file_system.try_lock(&lock_path).unwrap().is_none());

    drop(guard);
    assert!(file_system.try_lock(&lock_path).unwrap().is_some());
    assert_eq!(file_system.list_directory(directory).unwrap(), []);
}
