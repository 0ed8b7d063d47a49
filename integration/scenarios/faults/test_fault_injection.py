"""The fault sweep for imports to, and exports from, the local file system."""

import pyarrow.orc
import pytest

from harness import TBUILD
from harness.fault_injection import APPENDED_IDS, MERGE_FLAGS, MERGED_IDS, NEW_IDS, FaultSweep
from harness.output_files import list_part_files
from harness.sql import generate_unique_name

TPT_FLAGS = ["--transport", "tpt", "--tbuild", TBUILD]
# Each job name maps to the job's flags and the expected ids. The name starts with the command.
JOBS = {
    "import: replace": (["--delete-target-dir"], list(NEW_IDS)),
    "import: append": (["--append"], APPENDED_IDS),
    "import: validated append": (["--append", "--validate", "--resume"], APPENDED_IDS),
    "import: merge": (MERGE_FLAGS, MERGED_IDS),
    "import: TPT": (["--append", *TPT_FLAGS], APPENDED_IDS),
    "import: distributed": (["--append"], APPENDED_IDS),
    "export: insert": ([], APPENDED_IDS),
    "export: truncate": (["--truncate"], list(NEW_IDS)),
    "export: upsert": (["--update-key", "id", "--update-mode", "allowinsert"], MERGED_IDS),
    "export: TPT": (TPT_FLAGS, APPENDED_IDS),
    "export: distributed": ([], APPENDED_IDS),
}


class LocalSweep(FaultSweep):
    def __init__(self, standin, job_name, job_flags):
        super().__init__(standin)
        self.command = job_name.split(":")[0]
        self.job_flags = job_flags
        self.is_distributed = job_name.endswith("distributed")
        self.export_directory = standin.run_import(*self.new_import_flags)

    def prepare_job(self, retry_count):
        self.target_table = self.create_old_table()
        self.target_directory = self.standin.output_directory / generate_unique_name("d") / "t"
        self.standin.run_import(*self.old_import_flags, target=self.target_directory)

        if self.command == "import":
            flags = [*self.new_import_flags, "--target-dir", self.target_directory]
        else:
            flags = ["--table", self.target_table, "--export-dir", self.export_directory]
        flags += [*self.job_flags, "--run-id", "tonight", "--retries", retry_count]
        if not self.is_distributed:
            return [[self.command, *flags]]

        plan_flags = ["--plan-dir", self.standin.directory / generate_unique_name("plan")]
        return [
            ["plan", *plan_flags, "--", self.command, "--connect", self.standin.connect_string, *flags],
            ["run-split", *plan_flags, "--split", "0,1,2,3"],
            ["publish", *plan_flags],
        ]

    def read_target_ids(self):
        if self.command == "export":
            return self.standin.read_ids(self.target_table)
        ids = []
        for part_file in list_part_files(self.target_directory):
            ids += pyarrow.orc.read_table(part_file)["id"].to_pylist()
        return sorted(ids)

    def list_leftover_files(self):
        """Returns the target directory's siblings, and its entries other than data files and metadata files."""
        expected_paths = {
            self.target_directory,
            self.target_directory / "_SUCCESS",
            self.target_directory / "_tdferry.json",
            *list_part_files(self.target_directory),
        }
        return [path for path in self.target_directory.parent.rglob("*") if path not in expected_paths]


@pytest.mark.parametrize("job_name", JOBS)
def test_rerun_after_fault_commits_each_row_once(standin, job_name):
    job_flags, expected_ids = JOBS[job_name]

    LocalSweep(standin, job_name, job_flags).run_sweep(job_name, expected_ids)
