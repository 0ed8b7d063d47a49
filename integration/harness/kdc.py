"""Runs an MIT Kerberos key distribution centre (KDC), and creates the keytabs of the servers and the test user."""

from .services import Services, find_free_port

REALM = "TDFERRY.TEST"
TEST_USER = "etl"
HDFS_PRINCIPAL = f"hdfs/localhost@{REALM}"
HTTP_PRINCIPAL = f"HTTP/localhost@{REALM}"
HIVE_PRINCIPAL = f"hive/localhost@{REALM}"

# The principals in each `<user>.keytab`. The user's ticket is for the first.
PRINCIPALS_BY_USER = {"hdfs": [HDFS_PRINCIPAL, HTTP_PRINCIPAL], "hive": [HIVE_PRINCIPAL], TEST_USER: [TEST_USER]}


def get_client_environment(services: Services, user: str = TEST_USER) -> dict[str, str]:
    """Returns the environment variables that select this KDC and the ticket cache of `user`."""
    return {"KRB5_CONFIG": f"{services.home}/krb5.conf", "KRB5CCNAME": f"FILE:{services.home}/{user}.ticket"}


def start_kdc(services: Services) -> None:
    """Starts the KDC and gets tickets for hdfs and TEST_USER. Later commands of `services` run as hdfs."""
    port = find_free_port()
    _write_configuration(services, port)
    services.environment |= get_client_environment(services, "hdfs")
    services.environment["KRB5_KDC_PROFILE"] = f"{services.home}/kdc.conf"

    services.run_command(["/usr/sbin/kdb5_util", "create", "-s", "-P", "only for tests"])
    for user, principals in PRINCIPALS_BY_USER.items():
        for principal in principals:
            services.run_command(["/usr/sbin/kadmin.local", "addprinc", "-randkey", principal])
            services.run_command(["/usr/sbin/kadmin.local", "ktadd", "-k", f"{user}.keytab", principal])

    services.start_server("kdc", ["/usr/sbin/krb5kdc", "-n"])
    services.wait_for_port("kdc", port)

    for user in ["hdfs", TEST_USER]:
        command = ["kinit", "-kt", f"{user}.keytab", PRINCIPALS_BY_USER[user][0]]
        services.run_command(command, **get_client_environment(services, user))


def _write_configuration(services: Services, port: int) -> None:
    (services.home / "krb5.conf").write_text(f"""
[libdefaults]
    default_realm = {REALM}
    dns_lookup_kdc = false
    dns_canonicalize_hostname = false
    qualify_shortname = ""
    rdns = false
    udp_preference_limit = 1
[realms]
    {REALM} = {{
        kdc = 127.0.0.1:{port}
    }}
""")
    (services.home / "kdc.conf").write_text(f"""
[realms]
    {REALM} = {{
        kdc_listen = 127.0.0.1:{port}
        kdc_tcp_listen = 127.0.0.1:{port}
        database_name = {services.home}/principals
        key_stash_file = {services.home}/stash
        max_renewable_life = 7d
    }}
[logging]
    default = STDERR
""")
