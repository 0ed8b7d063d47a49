//! The TCP connection to a metastore: connection setup, length-prefixed framing, and error conversion.

use std::{
    io::{self, Read},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use tdferry_core::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The server's limit on the size of a frame.
const MAX_FRAME_BYTES: u32 = 100 << 20;

/// Connects to the first address of `host` that accepts the connection. `io_timeout` applies to each read and write.
pub(super) fn open_socket(host: &str, port: u16, io_timeout: Option<Duration>) -> io::Result<TcpStream> {
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();

    for address in (host, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_read_timeout(io_timeout)?;
                socket.set_write_timeout(io_timeout)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Returns `payload` as a length-prefixed frame.
pub(super) fn encode_frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// Reads one frame and returns its payload.
pub(super) fn read_frame(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length_prefix = [0; size_of::<u32>()];
    socket.read_exact(&mut length_prefix)?;

    let length = u32::from_be_bytes(length_prefix);
    if length > MAX_FRAME_BYTES {
        let description = format!("the server sent a frame length of {length} bytes; the limit is {MAX_FRAME_BYTES}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, description));
    }

    let mut payload = vec![0; length as usize];
    socket.read_exact(&mut payload)?;
    Ok(payload)
}

/// Converts `socket_error` to an [`ErrorKind::Transient`] error.
pub(super) fn convert_socket_error(socket_error: io::Error) -> Error {
    let description = match socket_error.kind() {
        io::ErrorKind::UnexpectedEof => "the server closed the connection".into(),
        io::ErrorKind::WouldBlock => "the server did not respond within the socket timeout".into(),
        _ => socket_error.to_string(),
    };

    Error::new(ErrorKind::Transient, description).with_source(socket_error)
}
