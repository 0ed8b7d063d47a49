"""Downloads the jars of Hadoop and Hive with Maven, and caches them."""

import hashlib
import importlib.util
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import CACHE_DIR, ROOT

SOURCE_DIRECTORY = ROOT / "integration" / "cluster"
POM_PATH = SOURCE_DIRECTORY / "pom.xml"


class JarsUnavailableError(Exception):
    """Jars that the cluster needs are not installed and could not be downloaded."""


def fetch_profile(profile: str) -> Path:
    """Returns the directory with the dependencies of a profile of pom.xml, and downloads them on first use.

    A dependency that is a tar archive is extracted into the directory.
    """
    pom_digest = hashlib.sha256(POM_PATH.read_bytes()).hexdigest()[:12]
    directory = CACHE_DIR / "jars" / pom_digest / profile
    if directory.exists():
        return directory

    temporary_directory = directory.with_name(f"{profile}.partial")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    command = [
        "mvn",
        "--quiet",
        "--batch-mode",
        # Hive's poms name additional repositories, which are not needed.
        "--ignore-transitive-repositories",
        f"--file={POM_PATH}",
        f"--activate-profiles={profile}",
        "enforcer:enforce",
        "dependency:copy-dependencies",
        "-DincludeScope=runtime",
        f"-DoutputDirectory={temporary_directory}",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise JarsUnavailableError(f"Maven could not download profile {profile}:\n{result.stdout}{result.stderr}")

    for archive_path in temporary_directory.glob("*.tar.gz"):
        with tarfile.open(archive_path) as archive:
            archive.extractall(temporary_directory, filter="data")
        archive_path.unlink()
    return temporary_directory.rename(directory)


def fetch_classpath(*profiles: str) -> list[Path]:
    """Returns a classpath with all jars of `profiles`, in that order."""
    return [fetch_profile(profile) / "*" for profile in profiles]


def find_spark_jar_directory() -> Path:
    """Returns the directory of pyspark's jars, which include py4j and all of Hive 2.3."""
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise JarsUnavailableError("The jars of Hive 2.3 are part of pyspark, which is not installed")
    return Path(spec.origin).parent / "jars"
