"""Imports into HDFS: path resolution, permissions, quotas, the trash and locks."""

import signal

import pytest

from harness.sql import generate_unique_name

AS_ETL_USER = {"HADOOP_USER_NAME": "etl"}


def import_as_etl(warehouse, source, directory, *flags, **options):
    """Imports the table `source` into the HDFS `directory` as the user etl."""
    warehouse.run_import("--table", source, "--target-dir", directory, *flags, **AS_ETL_USER, **options)


def test_paths_resolve_against_default_file_system(warehouse):
    source = warehouse.teradata.create_numbered_table(5)
    name = generate_unique_name("rel")
    warehouse.java.write_file(f"{warehouse.directory}/pw", b"secret\n")

    import_as_etl(warehouse, source, f"{name}/t", "--password-file", f"{warehouse.directory}/pw")
    assert f"into {warehouse.hdfs_uri}/user/etl/{name}/t " in warehouse.last_result.stderr.splitlines()[0]

    import_as_etl(warehouse, source, f"hdfs:///user/etl/{name}/t", "--append")
    assert warehouse.read_text_ids(f"/user/etl/{name}/t") == sorted([1, 2, 3, 4, 5] * 2)
    assert warehouse.java.list_directory(f"/user/etl/{name}") == ["t"]

    import_as_etl(warehouse, source, "x", "--password-file", "/no/pw", exit_code=1)
    assert "specify file:///path" in warehouse.last_result.stderr

    import_as_etl(warehouse, source, "/user/etl", "--delete-target-dir", exit_code=2)

    import_as_etl(warehouse, source, "s3a://bucket/t", exit_code=2)
    assert "the scheme s3a://" in warehouse.last_result.stderr
    assert "Reading" not in warehouse.last_result.stderr


@pytest.mark.parametrize("restriction", [None, "owner", "parent", "quota", "snapshot", "zone"])
def test_replace_keeps_directory_attributes_and_moves_old_files_to_trash(warehouse, restriction):
    java = warehouse.java
    file_system = java.file_system
    source = warehouse.teradata.create_numbered_table(4)
    target = f"{warehouse.directory}/t"
    target_path = java.build_path(target)

    if restriction == "zone":
        warehouse.create_encryption_zone(target)
        trash_directory = f"{target}/.Trash/etl"
    else:
        file_system.mkdirs(target_path)
        trash_directory = "/user/etl/.Trash"

    file_system.setOwner(target_path, "hive" if restriction == "owner" else "etl", "finance")
    acl_spec = "user::rwx,group::rwx,other::---,user:audit:r-x,mask::rwx,default:user:audit:r-x"
    file_system.setAcl(target_path, java.hadoop.fs.permission.AclEntry.parseAclSpec(acl_spec, True))
    if restriction == "parent":
        warehouse.set_permission(warehouse.directory, "755")
    elif restriction == "quota":
        file_system.setQuota(target_path, 1000, 1 << 40)
    elif restriction == "snapshot":
        file_system.allowSnapshot(target_path)
        file_system.createSnapshot(target_path)

    def read_attributes():
        return (
            file_system.getAclStatus(target_path).toString(),
            file_system.getFileStatus(target_path).getPermission().toString(),
            file_system.getQuotaUsage(target_path).getQuota(),
        )

    attributes_before = read_attributes()
    import_as_etl(warehouse, source, target, "--append")
    import_as_etl(warehouse, source, target, "--delete-target-dir", "--where", "id = 4")

    assert warehouse.read_text_ids(target) == [4]
    assert read_attributes() == attributes_before
    assert warehouse.read_text_ids(f"{trash_directory}/Current{target}") == [1, 2, 3, 4]
    assert java.list_directory(warehouse.directory) == ["t"]
    assert "_tdferry" not in java.list_directory(target)

    part_path = java.build_path(f"{target}/part-m-00000")
    part_acl = file_system.getAclStatus(part_path)
    assert part_acl.getGroup() == "finance"
    assert "user:audit:r-x" in part_acl.toString()
    assert file_system.getFileStatus(part_path).isEncrypted() == (restriction == "zone")


def test_namenode_trash_interval_overrides_client_setting(warehouse):
    source = warehouse.teradata.create_numbered_table(2)
    target = f"{warehouse.directory}/t"
    environment = warehouse.override_site_file("core-site.xml", {"fs.trash.interval": 0})

    for _ in range(2):
        import_as_etl(warehouse, source, target, "--delete-target-dir", **environment)

    assert warehouse.read_text_ids(f"/user/etl/.Trash/Current{target}") == [1, 2]


def test_denied_permission_and_exceeded_quota_change_nothing(warehouse):
    source = warehouse.teradata.create_numbered_table(2)
    warehouse.import_table(source)

    warehouse.set_permission(warehouse.directory, "755")
    assert "Permission denied: user=etl" in warehouse.assert_import_fails(source, **AS_ETL_USER)

    warehouse.java.file_system.setQuota(warehouse.java.build_path(warehouse.directory), 1000, 10_000)
    assert "increase the quota" in warehouse.assert_import_fails(source)


def test_lock_blocks_other_jobs_until_its_process_terminates(standin, standin_warehouse):
    warehouse = standin_warehouse
    source = standin.create_numbered_table(5)
    flags = ["--table", source, *warehouse.build_import_flags()]
    stalled_job = standin.start_command("import", *flags, TDFERRY_STANDIN_FAULTS="at=fetch,match=note,do=stall")
    while "Reading" not in stalled_job.stderr.readline():
        assert stalled_job.poll() is None

    warehouse.import_table(source, exit_code=75)
    assert "another job is writing" in warehouse.last_result.stderr

    stalled_job.send_signal(signal.SIGKILL)
    stalled_job.communicate()
    warehouse.import_table(source)
    assert warehouse.read_ids() == [1, 2, 3, 4, 5]
    assert warehouse.java.list_directory(warehouse.directory) == ["t"]


def test_lock_from_another_host_expires_when_its_file_is_closed(warehouse):
    source = warehouse.teradata.create_numbered_table(1)
    lock_path = warehouse.java.build_path(f"{warehouse.directory}/_tdferry.t/lock/elsewhere.1.0")

    lock_stream = warehouse.java.file_system.create(lock_path)
    warehouse.import_table(source, exit_code=75)

    lock_stream.close()
    warehouse.import_table(source)
    assert warehouse.java.list_directory(warehouse.directory) == ["t"]
