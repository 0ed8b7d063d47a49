"""No command prints or stores a secret, regardless of how the secret is passed and of how the command ends."""

import shlex

import pytest

from harness import STANDIN, TBUILD
from harness.databases import STANDIN_URL
from harness.listener import TOKEN, Listener
from harness.output_files import snapshot_directory

# Each segment of the secret contains the marker, so the search also finds a truncated, escaped or upper-case copy.
MARKER = "zq7x"
SECRET = f"{MARKER}a'{MARKER}b\";{MARKER}c,{MARKER}d={MARKER}e {{é\\{MARKER}f"
URL_QUOTED_SECRET = "'" + SECRET.replace("'", "''") + "'"
# The flags for each way to pass the secret. The `secret_checker` fixture creates the files.
SECRET_SOURCES = {
    "flag": ["--connect", STANDIN_URL, "--password", SECRET],
    "file": ["--connect", STANDIN_URL, "--password-file", "input/password"],
    "variable": ["--connect", STANDIN_URL, "--password-env", "SECRET"],
    "url": ["--connect", f"{STANDIN_URL},password={URL_QUOTED_SECRET},LOGMECH=LDAP,LOGDATA={URL_QUOTED_SECRET}"],
    "odbc": ["--connect", f"Driver={STANDIN};DBCName=tdhost;Database=METRICS;Pwd={{{SECRET}}}"],
    "properties": ["--connect", STANDIN_URL, "--connection-param-file", "input/properties"],
    "options": ["--connect", STANDIN_URL, "--options-file", "input/options"],
}

CONNECT = f"--connect {STANDIN_URL}"
REPORT_FLAGS = "--report report.json --metrics-file metrics.prom"
IMPORT = f"import --table t -m1 --target-dir out/t --delete-target-dir --retries 0 {REPORT_FLAGS}"
EXPORT = f"export --table t -m1 --export-dir input/rows.csv --truncate --retries 0 {REPORT_FLAGS}"
TDCH_IMPORT = f"tdch import -url {STANDIN_URL} -sourcetable t -targetpaths out/t"
TPT_FLAGS = f"--transport tpt --tbuild {shlex.quote(str(TBUILD))} --tpt-option DetailedTracingFile=trace"
# These commands run with every source of the secret.
MAIN_COMMANDS = [
    f"{IMPORT} {TPT_FLAGS} --hive-import --validate --incremental append --check-column id --log-format json",
    "validate --table t --target-dir out/t",
]
# These commands run only with the secret in a flag and in the URL.
OTHER_COMMANDS = [
    IMPORT,
    f"{IMPORT} --dry-run",
    f"{IMPORT} {TPT_FLAGS} --dry-run",
    f"{EXPORT} --run-id first",
    f"{EXPORT} --dry-run",
    f"{EXPORT} {TPT_FLAGS}",
    "import-all-tables --warehouse-dir out/all --delete-target-dir",
    "create-hive-table --table t",
    "eval -e 'SELECT 1'",
    "list-tables",
    "list-databases",
    "doctor --table t",
]


def insert_marker(text):
    """Replaces each X in a test case with the marker."""
    return text.replace("X", MARKER)


def format_test_id(value):
    text = str(value).replace(IMPORT, "import").replace(EXPORT, "export").replace(TDCH_IMPORT, "tdch")
    return text.replace(STANDIN_URL, "URL").replace(TPT_FLAGS, "TPT")


class SecretChecker:
    """Runs commands against a stand-in whose password is SECRET. Only files in `input_directory` may contain it."""

    def __init__(self, standin):
        self.standin = standin
        self.input_directory = standin.directory / "input"

    def assert_no_leak(self, command_line, *extra_flags, exit_codes=(0,), **environment):
        """Runs a command with --verbose, and asserts that no output or file has the marker. Returns the output."""
        command, *flags = shlex.split(command_line)
        # The first argument of `tdch` must be the tool's name.
        flags.insert(1 if command == "tdch" else 0, "--verbose")

        process = self.standin.start_command(command, *flags, *extra_flags, connect="", **environment)
        output = "".join(process.communicate(timeout=60))

        assert MARKER not in output.lower(), output
        self.assert_no_secret_in_files()
        assert process.returncode in exit_codes, output
        assert "panicked" not in output, output
        return output

    def assert_no_secret_in_files(self):
        for path, content in snapshot_directory(self.standin.directory).items():
            if content and path.parent != self.input_directory:
                assert MARKER.encode() not in content.lower(), path


@pytest.fixture
def secret_checker(standin):
    checker = SecretChecker(standin)
    standin.create_object("t", "AS (SELECT 1 AS id) WITH DATA")

    checker.input_directory.mkdir()
    escaped_secret = SECRET.replace("\\", "\\\\")
    (checker.input_directory / "password").write_text(SECRET)
    (checker.input_directory / "properties").write_text(f"password={escaped_secret}\nLOGDATA={MARKER}")
    (checker.input_directory / "options").write_text(f"--password\n{SECRET}")
    (checker.input_directory / "rows.csv").write_text("1\n")

    temporary_directory = standin.directory / "temp"
    temporary_directory.mkdir()
    standin.environment |= {"SECRET": SECRET, "TDFERRY_STANDIN_PASSWORD": SECRET, "TMPDIR": str(temporary_directory)}
    # The stand-in's log represents the server's side, and contains the LOGDATA that it receives.
    del standin.environment["TDFERRY_STANDIN_LOG"]
    return checker


@pytest.mark.parametrize("source_name", SECRET_SOURCES)
def test_commands_leak_no_secret_after_successful_or_failed_logon(secret_checker, source_name):
    secret_flags = SECRET_SOURCES[source_name]
    commands = list(MAIN_COMMANDS)
    if source_name in ["flag", "url"]:
        commands += OTHER_COMMANDS

    for command in commands:
        secret_checker.assert_no_leak(command, *secret_flags)
        output = secret_checker.assert_no_leak(command, *secret_flags, exit_codes=[1], TDFERRY_STANDIN_PASSWORD="other")
        assert "8017" in output


def test_postgresql_authentication_error_leaks_no_secret(postgres, secret_checker):
    connect_string = f"{postgres.connect_string};Pwd={{{SECRET}}}"

    output = secret_checker.assert_no_leak(IMPORT, "--connect", connect_string, exit_codes=[1])

    assert "authentication failed" in output


@pytest.mark.parametrize("secret_flags", SECRET_SOURCES.values(), ids=SECRET_SOURCES)
def test_plans_saved_jobs_and_converted_jobs_store_no_secret(secret_checker, secret_flags):
    secret_checker.assert_no_leak(f"convert sqoop {IMPORT}", *secret_flags)

    for name, command in [("in", IMPORT), ("out", EXPORT)]:
        secret_checker.assert_no_leak(f"job --create {name} -- {command}", *secret_flags)
        secret_checker.assert_no_leak(f"plan --plan-dir plans/{name} -- {command}", *secret_flags)
        secret_checker.assert_no_leak(f"run-split --split 0 --plan-dir plans/{name}", TDFERRY_PASSWORD=SECRET)
        secret_checker.assert_no_leak(f"publish --plan-dir plans/{name}", TDFERRY_PASSWORD=SECRET)
        secret_checker.assert_no_leak(f"job --exec {name}", TDFERRY_PASSWORD=SECRET)
        assert "table = t" in secret_checker.assert_no_leak(f"job --show {name}")


@pytest.mark.parametrize(
    ("command", "fault", "exit_code"),
    [
        (f"{IMPORT} --resume", 'at=fetch,match=SELECT "id",do=drop', 75),
        (EXPORT, "at=execute,match=INSERT,do=drop", 75),
        (EXPORT, "at=commit,do=kill", 137),
        (f"{IMPORT} {TPT_FLAGS}", "at=tbuild,do=8017", 1),
        (f"{IMPORT} {TPT_FLAGS}", "at=tbuild,do=quit", 1),
        (f"{IMPORT} {TPT_FLAGS}", "at=rows,do=kill", 75),
        (f"{EXPORT} {TPT_FLAGS}", "at=tbuild,do=8017", 1),
        (f"{EXPORT} {TPT_FLAGS}", "at=tbuild,do=quit", 1),
        (f"{EXPORT} {TPT_FLAGS}", "at=rows,do=kill", 75),
    ],
    ids=format_test_id,
)
def test_lost_session_or_tbuild_failure_leaks_no_secret(secret_checker, command, fault, exit_code):
    secret_checker.assert_no_leak(
        command, *SECRET_SOURCES["url"], exit_codes=[exit_code], TDFERRY_STANDIN_FAULTS=f"{fault},times=9"
    )


@pytest.mark.parametrize(
    "malformed_flags",
    [
        f"{CONNECT} --pasword X",
        f"{CONNECT} --pasword=X",
        f"{CONNECT} -password X --nope",
        f"{CONNECT} --passwordX",
        f"{CONNECT} -pX",
        f"{CONNECT} --password X X",
        f"{CONNECT} --password X --password Xb",
        f"{CONNECT} -PX",
        f"{CONNECT} --password-prompt=X",
        f"{CONNECT} --password= X",
        f"{CONNECT} -Dpassword:X",
        f"{CONNECT} --pwd X",
        f'--connect "{STANDIN_URL},PASSWORD=\'X"',
        f'--connect "{STANDIN_URL},PASSWORD=X,X"',
        f'--connect "{STANDIN_URL},PASSWORD=X,X=X"',
        f'--connect "{STANDIN_URL},PASSWORD:X"',
        f'--connect "{STANDIN_URL} PASSWORD=X"',
        f'--connect "{STANDIN_URL};LOGDATA=X"',
        f'--connect "{STANDIN_URL},USER=me;LOGDATA=X"',
        f'--connect "{STANDIN_URL}?password=X"',
        "--connect 'jdbc:teradata://me:X@tdhost'",
        "--connect 'jdbc:teradata://tdhost,PASSWORD=X'",
        "--connect 'Driver=Teradata;PWD={X'",
        "--connect 'Driver=Teradata;PWD=X;X'",
        "--connect 'Driver=Teradata,PWD=X'",
        "--connect 'Driver=Teradata;PWD={X}X}'",
        f"--conect {STANDIN_URL},PASSWORD=X",
    ],
    ids=format_test_id,
)
def test_malformed_flag_or_url_leaks_no_secret(secret_checker, malformed_flags):
    command_line = f"{IMPORT} {insert_marker(malformed_flags)}"

    secret_checker.assert_no_leak(command_line, exit_codes=[1, 2])
    secret_checker.assert_no_leak(f"job --create j -- {command_line}", exit_codes=[0, 2])
    secret_checker.assert_no_leak(f"convert sqoop {command_line}", exit_codes=[0, 2])


@pytest.mark.parametrize(
    ("command_line", "exit_code"),
    [
        (f"{TDCH_IMPORT} -password X", 0),
        (f"{TDCH_IMPORT} -Dtdch.input.teradata.jdbc.password=X", 0),
        (f"{TDCH_IMPORT} -pasword X", 2),
        (f"{IMPORT} {CONNECT} --meta-password X", 2),
        (f"{IMPORT} {CONNECT} --password-env X", 2),
        (f"{TDCH_IMPORT} -password X -password Xb", 2),
        (f"{TDCH_IMPORT} -password X -Dtdch.input.teradata.jdbc.password=Xb", 0),
        (f"job --create j -- {TDCH_IMPORT} -password X", 0),
        (f"job --create j -- {IMPORT} {CONNECT} -Dfs.s3a.secret.key=X -Ddfs.a.password=X", 0),
        (f"job --create j -- {IMPORT} {CONNECT} --hadoop-property hadoop.ldap.bind.password=X", 0),
        (f"job --create j -- {IMPORT} --connect 'Driver=Teradata;ProxyPassword=X'", 0),
        (f"convert sqoop import --options-file input/options --connect={STANDIN_URL},LOGDATA=X", 0),
        (f"convert tdch import -conf none -Dtdch.input.teradata.jdbc.url={STANDIN_URL},PASSWORD=X", 0),
    ],
    ids=format_test_id,
)
def test_sqoop_and_tdch_password_syntax_leaks_no_secret(secret_checker, command_line, exit_code):
    secret_checker.assert_no_leak(insert_marker(command_line), exit_codes=[exit_code], TDFERRY_STANDIN_PASSWORD=MARKER)


@pytest.mark.parametrize(
    ("job_settings", "exit_code"),
    [
        (f'connect = "{STANDIN_URL},PASSWORD=${{PW}}"', 0),
        (f'connect = "{STANDIN_URL},PASSWORD=${{PW}}"\nnum-mappers = "many"', 2),
        (f'connect = "{STANDIN_URL},PASSWORD=${{PW}},TMODE=none"', 1),
        (f'connect = "{STANDIN_URL}"\npasword = "X"', 2),
        (f'connect = "{STANDIN_URL}"\npassword = "X', 2),
        (f'connect = "{STANDIN_URL}"\npassword X', 2),
        (f'connect = "{STANDIN_URL}"\nPWD = X', 2),
        (f'connect = "{STANDIN_URL},LOGDATA=X"', 2),
        (f'connect = ["{STANDIN_URL}", "PASSWORD=X"]', 2),
    ],
    ids=format_test_id,
)
def test_valid_or_invalid_job_file_leaks_no_secret(secret_checker, job_settings, exit_code):
    job_file_text = f'[[import]]\ntable = "t"\ntarget-dir = "out/t"\n{insert_marker(job_settings)}\n'
    (secret_checker.input_directory / "job.toml").write_text(job_file_text)
    command_line = f"run input/job.toml --set PW={MARKER} {REPORT_FLAGS}"

    for flags in [["--dry-run"], []]:
        secret_checker.assert_no_leak(command_line, *flags, exit_codes=[exit_code], TDFERRY_STANDIN_PASSWORD=MARKER)


@pytest.mark.parametrize("url", [STANDIN_URL, "${URL},USER=me@corp", "${URL},PASSWORD=${PW}"])
@pytest.mark.parametrize("password_arguments", ["'--password', 'X'", "'--password', '${PW}'", "'-Ddfs.a.password=X'"])
def test_job_file_rejects_password_argument_with_any_url(secret_checker, url, password_arguments):
    arguments = f"'import', {insert_marker(password_arguments)}, '--connect', '{url}', '--table', 't'"
    (secret_checker.input_directory / "job.toml").write_text(f"[[sqoop]]\narguments = [{arguments}]")

    output = secret_checker.assert_no_leak(
        f"run input/job.toml --set URL={STANDIN_URL} --set PW={MARKER}", exit_codes=[2]
    )

    assert "must not contain a password" in output


def test_listener_leaks_no_token_or_password(standin, secret_checker):
    broadcast_token = f"{MARKER}-view"
    targets = (
        f"[[table]]\nconnect = '{STANDIN_URL}'\npassword-env = 'SECRET'\ntable = 't'\n[[broadcast]]\ntoken-env = 'VIEW'"
    )
    listener = Listener(standin.directory, standin.environment | {"VIEW": broadcast_token}, targets)

    try:
        assert listener.post_messages('{"id": 2}') == 200
        assert listener.post_messages('{"id": "x"}') == 200
        assert listener.post_messages("{}", token=broadcast_token) == 401
        pages = [listener.get_page(path) for path in ["/metrics", "/health", f"/sources/s/stream?token={MARKER}"]]
    finally:
        exit_code = listener.stop()

    assert exit_code == 0
    for page in pages:
        assert TOKEN not in page
        assert MARKER not in page
    for path, content in snapshot_directory(standin.directory).items():
        assert TOKEN.encode() not in (content or b""), path
    secret_checker.assert_no_secret_in_files()


@pytest.mark.parametrize("token_setting", ['token = "X"', "token = X", 'token-env = "X"'])
def test_invalid_listener_token_setting_leaks_no_secret(secret_checker, token_setting):
    (secret_checker.input_directory / "listener.toml").write_text(
        'log-dir = "wal"\naddress = "127.0.0.1:0"\n'
        f'[[source]]\nid = "s"\n{insert_marker(token_setting)}\n'
        '[[files]]\npath = "out"'
    )

    secret_checker.assert_no_leak("listen input/listener.toml", exit_codes=[2])
