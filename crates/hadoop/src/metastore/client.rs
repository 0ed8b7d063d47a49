//! Implements [`Metastore`] with the calls available in every version since 2.3, and fails over between servers.

use std::fmt;

use parking_lot::Mutex;
use tdferry_core::{Error, ErrorKind, Result};
use thrift::protocol::TType;

use super::{
    Metastore, PARTITIONS_PER_CALL,
    connection::{ThriftConnection, ThriftReply},
    connector::MetastoreConnector,
    field_ids::{
        add_partitions_request, alter_arguments, database, drop_table_arguments, get_partition_names_arguments,
        get_partitions_arguments, get_table_request, get_table_result, result, table_request,
    },
    objects::{MetastorePartition, MetastoreTable, ParameterMap},
    table_name::HiveTableName,
    thrift_value::{ThriftStruct, ThriftValue},
};
use crate::{config::Configuration, identity::UserIdentity};

const DEFAULT_PORT: u16 = 9083;

/// `ClientCapability.INSERT_ONLY_TABLES`. Without it the server does not return such a table, which tdferry must read
/// in order to reject it with a specific message.
const INSERT_ONLY_TABLES_CAPABILITY: ThriftValue = ThriftValue::I32(2);

/// `PrincipalType.USER`.
const USER_PRINCIPAL_TYPE: ThriftValue = ThriftValue::I32(1);

/// The value of `max_parts` that requests every partition.
const UNLIMITED_PARTITIONS: ThriftValue = ThriftValue::I16(-1);

/// A client for one metastore service, which may have several servers.
pub(crate) struct ThriftMetastore {
    servers: Vec<ServerAddress>,
    connector: MetastoreConnector,
    active_server: Mutex<ActiveServer>,
}

struct ServerAddress {
    host: String,
    port: u16,
}

impl ServerAddress {
    /// Parses `thrift://host:port`, in which the scheme and the port are optional.
    fn parse(uri: &str) -> Result<Self> {
        let authority = uri.strip_prefix("thrift://").unwrap_or(uri).trim_end_matches('/');
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) => (host, port.parse().ok()),
            None => (authority, Some(DEFAULT_PORT)),
        };

        match port {
            Some(port) if !host.is_empty() && !host.contains('/') => {
                Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port })
            }
            _ => Err(Error::new_usage(format!("{uri:?} is not a valid metastore URI"))
                .with_hint("Specify thrift://host:port.")),
        }
    }
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// The server that the next call tries first.
#[derive(Default)]
struct ActiveServer {
    /// The index in [`ThriftMetastore::servers`].
    index: usize,
    /// The connection on which the server last responded.
    connection: Option<ThriftConnection>,
}

/// Determines whether a call may be retried, and which of its exceptions is not an error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallKind {
    /// A read, which is retried on each server in turn.
    Read,
    /// A read for which the exception with the id `not_found_id` means that the object does not exist.
    Lookup { not_found_id: i16 },
    /// A mutation, which is sent at most once.
    Change,
}

impl ThriftMetastore {
    /// Creates a client for the comma-separated `uris`. No server is contacted before the first call.
    pub(crate) fn new(uris: &str, configuration: &Configuration, identity: &UserIdentity) -> Result<Self> {
        Ok(Self {
            servers: uris.split(',').map(str::trim).map(ServerAddress::parse).collect::<Result<_>>()?,
            connector: MetastoreConnector::new(configuration, identity)?,
            active_server: Mutex::default(),
        })
    }

    /// Calls `method` and returns its return value, if any. Error messages contain "cannot {operation}".
    fn call_with_failover(
        &self,
        kind: CallKind,
        operation: &str,
        method: &str,
        arguments: &ThriftStruct,
    ) -> Result<Option<ThriftValue>> {
        let mut active_server = self.active_server.lock();
        let mut server_errors = Vec::new();

        // An existing connection may be stale, so its failure does not count as the failure of its server.
        let max_attempts = self.servers.len() + usize::from(active_server.connection.is_some());
        for _ in 0..max_attempts {
            let server = &self.servers[active_server.index];
            let is_connection_reused = active_server.connection.is_some();
            let add_context =
                |error: Error| error.with_context(format!("cannot {operation}: the metastore at {server}"));

            let error = match self.take_or_open_connection(&mut active_server) {
                Ok(mut connection) => match connection.call_method(method, arguments) {
                    Ok(reply) => {
                        active_server.connection = Some(connection);
                        return interpret_reply(reply, kind).map_err(add_context);
                    }
                    Err(error) if kind == CallKind::Change => {
                        return Err(add_context(error).with_kind(ErrorKind::InDoubt));
                    }
                    Err(error) => error,
                },
                Err(error) => error,
            };

            if error.kind() != ErrorKind::Transient {
                return Err(add_context(error));
            }
            if !is_connection_reused {
                server_errors.push(format!("{server}: {}", error.message()));
                active_server.index = (active_server.index + 1) % self.servers.len();
            }
        }

        let description = format!("cannot {operation}: no metastore is reachable ({})", server_errors.join("; "));
        Err(Error::new(ErrorKind::Transient, description).with_hint(
            "Check that the metastore is running, and that hive.metastore.uris and sasl.enabled are correct. \
             Then run the same command again.",
        ))
    }

    fn take_or_open_connection(&self, active_server: &mut ActiveServer) -> Result<ThriftConnection> {
        if let Some(connection) = active_server.connection.take() {
            return Ok(connection);
        }

        let server = &self.servers[active_server.index];
        self.connector.open_connection(&server.host, server.port)
    }

    fn apply_change(&self, operation: &str, method: &str, arguments: &ThriftStruct) -> Result<()> {
        self.call_with_failover(CallKind::Change, operation, method, arguments)?;
        Ok(())
    }
}

impl Metastore for ThriftMetastore {
    fn get_database_location(&self, database_name: &str) -> Result<Option<String>> {
        let kind = CallKind::Lookup { not_found_id: result::NO_SUCH_DATABASE };
        let operation = format!("look up the database {database_name}");
        let arguments = ThriftStruct::from_single_field(database_name);

        let response = self.call_with_failover(kind, &operation, "get_database", &arguments)?;
        Ok(response.map(|response| response.into_struct().take_string(database::LOCATION_URI)))
    }

    fn create_database(&self, database_name: &str, owner: &str) -> Result<()> {
        let definition = ThriftStruct::default()
            .with_field(database::NAME, database_name)
            .with_field(database::PARAMETERS, &ParameterMap::new())
            .with_field(database::OWNER_NAME, owner)
            .with_field(database::OWNER_TYPE, USER_PRINCIPAL_TYPE);
        let arguments = ThriftStruct::from_single_field(definition);

        self.apply_change(&format!("create the database {database_name}"), "create_database", &arguments)
    }

    fn get_table(&self, table_name: &HiveTableName) -> Result<Option<MetastoreTable>> {
        let kind = CallKind::Lookup { not_found_id: result::NO_SUCH_TABLE };
        let capabilities =
            ThriftValue::List { element_type: TType::I32, elements: vec![INSERT_ONLY_TABLES_CAPABILITY] };
        let request = build_table_request(table_name)
            .with_field(get_table_request::CAPABILITIES, ThriftStruct::from_single_field(capabilities));
        let arguments = ThriftStruct::from_single_field(request);

        let response = self.call_with_failover(kind, &format!("look up {table_name}"), "get_table_req", &arguments)?;
        Ok(response
            .map(|response| MetastoreTable::from_thrift(response.into_struct().take_struct(get_table_result::TABLE))))
    }

    fn create_table(&self, table: &MetastoreTable) -> Result<()> {
        let arguments = ThriftStruct::from_single_field(table.to_thrift());

        self.apply_change(&format!("create {}", table.name), "create_table", &arguments)
    }

    fn alter_table(&self, table: &MetastoreTable) -> Result<()> {
        let arguments = build_alter_arguments(&table.name, table.to_thrift().into());

        self.apply_change(&format!("update {}", table.name), "alter_table_with_environment_context", &arguments)
    }

    fn drop_table(&self, table_name: &HiveTableName) -> Result<()> {
        let arguments = build_table_request(table_name).with_field(drop_table_arguments::DELETE_DATA, false);

        self.apply_change(&format!("drop {table_name}"), "drop_table", &arguments)
    }

    fn list_partition_names(&self, table_name: &HiveTableName) -> Result<Vec<String>> {
        let operation = format!("list the partitions of {table_name}");
        let arguments = build_table_request(table_name)
            .with_field(get_partition_names_arguments::MAX_PARTITIONS, UNLIMITED_PARTITIONS);

        let response = self.call_with_failover(CallKind::Read, &operation, "get_partition_names", &arguments)?;
        Ok(response.map(|names| names.into_list(ThriftValue::into_string)).unwrap_or_default())
    }

    fn get_partitions(
        &self,
        table_name: &HiveTableName,
        partition_names: &[String],
    ) -> Result<Vec<MetastorePartition>> {
        let operation = format!("look up the partitions of {table_name}");
        let mut partitions = Vec::new();

        for batch in partition_names.chunks(PARTITIONS_PER_CALL) {
            let arguments = build_table_request(table_name)
                .with_field(get_partitions_arguments::NAMES, ThriftValue::from_strings(batch));

            let response =
                self.call_with_failover(CallKind::Read, &operation, "get_partitions_by_names", &arguments)?;
            if let Some(response) = response {
                partitions.extend(response.into_list(MetastorePartition::from_thrift));
            }
        }
        Ok(partitions)
    }

    fn add_partitions(&self, table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()> {
        let request = build_table_request(table_name)
            .with_field(add_partitions_request::PARTITIONS, encode_partitions(table_name, partitions))
            .with_field(add_partitions_request::IF_NOT_EXISTS, true)
            .with_field(add_partitions_request::NEED_RESULT, false);
        let arguments = ThriftStruct::from_single_field(request);

        self.apply_change(&format!("add partitions to {table_name}"), "add_partitions_req", &arguments)
    }

    fn alter_partitions(&self, table_name: &HiveTableName, partitions: &[MetastorePartition]) -> Result<()> {
        let operation = format!("update the partitions of {table_name}");
        let arguments = build_alter_arguments(table_name, encode_partitions(table_name, partitions));

        self.apply_change(&operation, "alter_partitions_with_environment_context", &arguments)
    }
}

/// Returns the return value in `reply`, or `None` if a lookup found nothing. Any other exception is an error.
fn interpret_reply(reply: ThriftReply, kind: CallKind) -> Result<Option<ThriftValue>> {
    match reply {
        ThriftReply::Success(return_value) => Ok(return_value),
        ThriftReply::Exception { field_id: Some(field_id), .. }
            if kind == CallKind::Lookup { not_found_id: field_id } =>
        {
            Ok(None)
        }
        ThriftReply::Exception { message, .. } => {
            Err(Error::new_failed(message.lines().next().unwrap_or("the server threw an exception without a message")))
        }
    }
}

fn build_table_request(table_name: &HiveTableName) -> ThriftStruct {
    ThriftStruct::default()
        .with_field(table_request::DATABASE_NAME, table_name.database_or_default())
        .with_field(table_request::TABLE_NAME, &table_name.name)
}

fn build_alter_arguments(table_name: &HiveTableName, new_definition: ThriftValue) -> ThriftStruct {
    // The new definition includes the file statistics, so the server need not list the files to compute them.
    let context_properties = ParameterMap::from([("DO_NOT_UPDATE_STATS".into(), "true".into())]);

    build_table_request(table_name)
        .with_field(alter_arguments::NEW_DEFINITION, new_definition)
        .with_field(alter_arguments::ENVIRONMENT_CONTEXT, ThriftStruct::from_single_field(&context_properties))
}

fn encode_partitions(table_name: &HiveTableName, partitions: &[MetastorePartition]) -> ThriftValue {
    ThriftValue::from_structs(partitions.iter().map(|partition| partition.to_thrift(table_name)))
}
