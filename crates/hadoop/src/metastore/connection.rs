//! Sends Thrift calls over one authenticated connection.

use std::{
    io::{self, BufReader, Cursor, Read, Write},
    net::TcpStream,
};

use tdferry_core::{Error, ErrorKind, Result};
use thrift::{
    TransportErrorKind,
    protocol::{
        TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol, TInputProtocol,
        TMessageIdentifier, TMessageType, TOutputProtocol, TType,
    },
};

use super::{
    field_ids::{exception, result},
    sasl::SecurityLayer,
    socket::{convert_socket_error, encode_frame, read_frame},
    thrift_value::{ThriftStruct, ThriftValue},
};

/// The encoding of Thrift messages.
#[derive(Debug, Clone, Copy)]
pub(super) enum ThriftProtocol {
    Binary,
    Compact,
}

/// The server's response to a call.
pub(super) enum ThriftReply {
    /// The method's return value, which is `None` for a `void` method.
    Success(Option<ThriftValue>),
    /// The server threw an exception.
    Exception {
        /// The exception's id in the method's `throws` clause, or `None` if the method does not declare it.
        field_id: Option<i16>,
        message: String,
    },
}

impl ThriftReply {
    fn from_exception(field_id: Option<i16>, exception_value: ThriftValue) -> Self {
        Self::Exception { field_id, message: exception_value.into_struct().take_string(exception::MESSAGE) }
    }
}

/// An open connection to one metastore.
pub(super) struct ThriftConnection {
    transport: MessageTransport,
    protocol: ThriftProtocol,
}

impl ThriftConnection {
    /// Wraps `socket`, whose handshake is complete. Messages are framed if and only if there is a `security_layer`.
    pub(super) fn new(socket: TcpStream, security_layer: Option<SecurityLayer>, protocol: ThriftProtocol) -> Self {
        let transport =
            MessageTransport { socket: BufReader::new(socket), security_layer, current_frame: Cursor::default() };

        Self { transport, protocol }
    }

    /// Calls `method` with `arguments`. An error means that no valid response arrived.
    pub(super) fn call_method(&mut self, method: &str, arguments: &ThriftStruct) -> Result<ThriftReply> {
        let mut request = Vec::new();
        self.encode_request(&mut request, method, arguments).map_err(convert_thrift_error)?;
        self.transport.send_message(request)?;

        self.read_reply().map_err(convert_thrift_error)
    }

    fn encode_request(&self, request: &mut Vec<u8>, method: &str, arguments: &ThriftStruct) -> thrift::Result<()> {
        let mut output: Box<dyn TOutputProtocol> = match self.protocol {
            ThriftProtocol::Binary => Box::new(TBinaryOutputProtocol::new(request, true)),
            ThriftProtocol::Compact => Box::new(TCompactOutputProtocol::new(request)),
        };

        output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        arguments.write_to(&mut *output)
    }

    fn read_reply(&mut self) -> thrift::Result<ThriftReply> {
        let mut input: Box<dyn TInputProtocol> = match self.protocol {
            ThriftProtocol::Binary => Box::new(TBinaryInputProtocol::new(&mut self.transport, true)),
            ThriftProtocol::Compact => Box::new(TCompactInputProtocol::new(&mut self.transport)),
        };

        let message_type = input.read_message_begin()?.message_type;
        let body = ThriftValue::read_from(&mut *input, TType::Struct)?;
        if message_type == TMessageType::Exception {
            return Ok(ThriftReply::from_exception(None, body));
        }

        Ok(match body.into_struct().into_first_field() {
            None => ThriftReply::Success(None),
            Some((result::SUCCESS, return_value)) => ThriftReply::Success(Some(return_value)),
            Some((field_id, exception_value)) => ThriftReply::from_exception(Some(field_id), exception_value),
        })
    }
}

/// A socket that frames and protects messages if it has a security layer.
struct MessageTransport {
    socket: BufReader<TcpStream>,
    security_layer: Option<SecurityLayer>,
    /// The unwrapped content of the last frame that was received.
    current_frame: Cursor<Vec<u8>>,
}

impl MessageTransport {
    fn send_message(&mut self, mut message: Vec<u8>) -> Result<()> {
        if let Some(security_layer) = &mut self.security_layer {
            message = encode_frame(&security_layer.wrap_message(&message)?);
        }

        self.socket.get_mut().write_all(&message).map_err(convert_socket_error)
    }
}

impl Read for MessageTransport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(security_layer) = &mut self.security_layer else {
            return self.socket.read(buffer);
        };

        while self.current_frame.position() == self.current_frame.get_ref().len() as u64 {
            let payload = read_frame(&mut self.socket)?;
            self.current_frame = Cursor::new(security_layer.unwrap_message(payload).map_err(io::Error::other)?);
        }
        self.current_frame.read(buffer)
    }
}

fn convert_thrift_error(thrift_error: thrift::Error) -> Error {
    match thrift_error {
        thrift::Error::Transport(cause) if cause.kind == TransportErrorKind::EndOfFile => {
            convert_socket_error(io::ErrorKind::UnexpectedEof.into())
        }
        thrift::Error::Transport(cause) => Error::new(ErrorKind::Transient, cause.message),
        _ => Error::new_failed(format!("the server's response is not a valid metastore message: {thrift_error}"))
            .with_hint("Check the port, and hive.metastore.sasl.enabled."),
    }
}
