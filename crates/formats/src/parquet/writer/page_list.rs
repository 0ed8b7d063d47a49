//! Exposes the pages of a column chunk to the `parquet` crate as one byte sequence, without concatenating them.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use bytes::{Buf, Bytes};
use parquet::{
    errors::Result,
    file::reader::{ChunkReader, Length},
};

/// The serialized pages of one column chunk.
#[derive(Clone, Default)]
pub struct PageList {
    pages: VecDeque<Bytes>,
    total_length: u64,
}

impl PageList {
    pub fn push_page(&mut self, page: Vec<u8>) {
        self.total_length += page.len() as u64;
        self.pages.push_back(page.into());
    }
}

impl Read for PageList {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        self.pages.pop_front_if(|page| page.is_empty());

        let Some(page) = self.pages.front_mut() else { return Ok(0) };
        page.reader().read(output)
    }
}

impl Length for PageList {
    fn len(&self) -> u64 {
        self.total_length
    }
}

impl ChunkReader for PageList {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self> {
        let mut reader = self.clone();
        io::copy(&mut reader.by_ref().take(start), &mut io::sink())?;
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
