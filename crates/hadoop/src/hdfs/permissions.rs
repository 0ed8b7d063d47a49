//! Copies the owner, group, mode and ACL of one HDFS directory to another.

use std::{io, path::Path};

use hdfs_native::acl::AclEntry;

use super::{Hdfs, connection::to_hdfs_path, error::is_remote_exception};

impl Hdfs {
    /// Copies the owner, group, mode and ACL of the directory `from` to the directory `to`.
    pub(super) fn copy_ownership_and_acl(&self, from: &Path, to: &Path) -> io::Result<()> {
        let source_status = self.get_file_status(from)?;
        let target_status = self.get_file_status(to)?;
        let target_path = to_hdfs_path(to)?;
        let set_owner =
            |owner, group| self.connection.run_request(self.get_client().set_owner(target_path, owner, group));

        let group_result = if target_status.group == source_status.group {
            Ok(())
        } else {
            set_owner(None, Some(&source_status.group))
        };

        // The mode is set after the ACL, because the group bits of a directory with an ACL are the ACL's mask.
        let is_acl_modified = self.copy_acl(to_hdfs_path(from)?, target_path)?;
        if is_acl_modified || target_status.permission != source_status.permission {
            self.connection
                .run_request(self.get_client().set_permission(target_path, source_status.permission.into()))?;
        }

        // The owner is set last: only the superuser may change it, and the other attributes are useful even if
        // that fails.
        let owner_result = if target_status.owner == source_status.owner {
            Ok(())
        } else {
            set_owner(Some(&source_status.owner), None)
        };

        group_result.and(owner_result)
    }

    /// Replaces the ACL of `target_path` with that of `source_path`. Returns false if neither has an ACL.
    fn copy_acl(&self, source_path: &str, target_path: &str) -> io::Result<bool> {
        let source_entries = self.read_acl_entries(source_path)?;
        let inherited_entries = self.read_acl_entries(target_path)?;
        let is_modified = !source_entries.is_empty() || !inherited_entries.is_empty();

        // The target may have inherited entries that the source does not have.
        if !inherited_entries.is_empty() {
            self.connection.run_request(self.get_client().remove_acl(target_path))?;
        }
        if !source_entries.is_empty() {
            self.connection.run_request(self.get_client().modify_acl_entries(target_path, source_entries))?;
        }
        Ok(is_modified)
    }

    /// Returns the ACL entries of `path`, or an empty list if the NameNode has ACLs disabled.
    fn read_acl_entries(&self, path: &str) -> io::Result<Vec<AclEntry>> {
        match self.connection.block_on(self.get_client().get_acl_status(path)) {
            Ok(acl_status) => Ok(acl_status.entries),
            Err(error) if is_remote_exception(&error, "AclException") => Ok(Vec::new()),
            Err(error) => Err(self.connection.convert_error(error)),
        }
    }
}
