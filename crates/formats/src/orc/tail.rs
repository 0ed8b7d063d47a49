//! Reads the postscript and the footers of an existing file.

use std::io;

use orc_rust::proto::{Footer, PostScript};
use prost::Message;
use tdferry_core::InputFile;

use super::chunk::{ChunkDecompressor, parse_chunk_length};
use crate::decode::{error::build_corruption_error, input_stream::read_exact_range};

const MAX_FOOTER_BYTES: usize = 64 << 20;
/// The maximum size of the postscript plus its one-byte length, which is the last byte of a file.
const MAX_POSTSCRIPT_BYTES: u64 = 256;

/// The metadata at the end of a file.
pub struct FileTail {
    pub postscript: PostScript,
    /// The file footer, which has at least one type.
    pub footer: Footer,
}

impl FileTail {
    pub fn read_from(file: &dyn InputFile) -> io::Result<Self> {
        let last_bytes = file.read_range(file.get_length().saturating_sub(MAX_POSTSCRIPT_BYTES)..file.get_length())?;
        let (&postscript_length, preceding_bytes) = last_bytes.split_last().ok_or_else(build_footer_error)?;
        let postscript_start =
            preceding_bytes.len().checked_sub(postscript_length.into()).ok_or_else(build_footer_error)?;
        let postscript: PostScript = decode_message(&preceding_bytes[postscript_start..])?;

        let footer_end = file.get_length() - 1 - u64::from(postscript_length);
        let footer_start = footer_end.checked_sub(postscript.footer_length()).ok_or_else(build_footer_error)?;
        let footer: Footer = read_message(file, &postscript, footer_start, postscript.footer_length())?;
        if footer.types.is_empty() {
            return Err(build_footer_error());
        }
        Ok(Self { postscript, footer })
    }
}

/// Reads the protobuf message of `length` bytes at `offset`, with the compression that `postscript` declares.
pub fn read_message<M: Message + Default>(
    file: &dyn InputFile,
    postscript: &PostScript,
    offset: u64,
    length: u64,
) -> io::Result<M> {
    if length > MAX_FOOTER_BYTES as u64 {
        return Err(build_footer_error());
    }

    let stored = read_exact_range(file, offset, length)?;
    let Some(mut decompressor) = ChunkDecompressor::from_postscript(postscript)? else {
        return decode_message(&stored);
    };

    let mut input = &stored[..];
    let mut encoded = Vec::new();
    while !input.is_empty() {
        if encoded.len() >= MAX_FOOTER_BYTES {
            return Err(build_footer_error());
        }
        let chunk_length = parse_chunk_length(input).ok_or_else(build_footer_error)?;
        let chunk = input.split_off(..chunk_length).ok_or_else(build_footer_error)?;
        encoded.extend_from_slice(decompressor.decompress_chunk(chunk).map_err(|_| build_footer_error())?);
    }
    decode_message(&encoded)
}

pub fn build_footer_error() -> io::Error {
    io::Error::other(build_corruption_error("an ORC footer cannot be decoded"))
}

fn decode_message<M: Message + Default>(encoded: &[u8]) -> io::Result<M> {
    M::decode(encoded).map_err(|_| build_footer_error())
}
