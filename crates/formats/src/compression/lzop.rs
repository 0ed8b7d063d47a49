//! The `.lzo` container of the lzop program and of Hadoop's `LzopCodec`.

use std::{
    fmt,
    io::{self, BufRead, Cursor, Read, Write},
};

use libdeflater::{adler32, crc32};

const MAGIC: &[u8; 9] = b"\x89LZO\0\r\n\x1a\n";
/// The largest block that Hadoop's reader accepts.
const WRITE_BLOCK_BYTES: usize = 256 << 10;
/// The largest block that the lzop program accepts.
const MAX_READ_BLOCK_BYTES: usize = 64 << 20;

/// The versions of the program, of the library, and of the oldest program that can read the file.
const VERSIONS: [u16; 3] = [0x1010, 0x2040, 0x0940];
const METHOD_LZO1X_1: u8 = 1;
const COMPRESSION_LEVEL: u8 = 5;
const FILE_MODE: u32 = 0o100_644;
/// The size of the versions, the method and the level.
const VERSION_FIELDS_BYTES: usize = 8;
/// The size of the file mode and the modification time.
const FILE_ATTRIBUTES_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

const FLAG_ADLER32_UNCOMPRESSED: u32 = 0x1;
const FLAG_ADLER32_COMPRESSED: u32 = 0x2;
const FLAG_EXTRA_FIELD: u32 = 0x40;
const FLAG_CRC32_UNCOMPRESSED: u32 = 0x100;
const FLAG_CRC32_COMPRESSED: u32 = 0x200;
const FLAG_FILTER: u32 = 0x800;

/// Writes an lzop file with one member.
pub struct LzopWriter<W> {
    file: W,
    dictionary: Box<lzokay::compress::Dict>,
    buffer: Vec<u8>,
}

impl<W: Write> LzopWriter<W> {
    /// Writes the header to `file`.
    pub fn new(mut file: W) -> io::Result<Self> {
        let mut header = Vec::from(VERSIONS.map(u16::to_be_bytes).as_flattened());
        header.extend([METHOD_LZO1X_1, COMPRESSION_LEVEL]);
        header.extend(FLAG_ADLER32_UNCOMPRESSED.to_be_bytes());
        header.extend(FILE_MODE.to_be_bytes());
        // The modification time and the length of the file name are zero.
        header.extend(0u64.to_be_bytes());
        header.push(0);
        file.write_all(&[&MAGIC[..], &header, &adler32(&header).to_be_bytes()].concat())?;

        Ok(Self { file, dictionary: lzokay::compress::Dict::new(), buffer: vec![0; 2 * WRITE_BLOCK_BYTES] })
    }

    /// Returns the underlying file.
    pub fn get_ref(&self) -> &W {
        &self.file
    }

    /// Compresses `input` as one or more blocks.
    pub fn write_blocks(&mut self, input: &[u8]) -> io::Result<()> {
        for block in input.chunks(WRITE_BLOCK_BYTES) {
            let compressed_length = lzokay::compress::compress_no_alloc(block, &mut self.buffer, &mut self.dictionary)
                .map_err(build_lzop_error)?;
            let stored = if compressed_length < block.len() { &self.buffer[..compressed_length] } else { block };

            let header = [block.len() as u32, stored.len() as u32, adler32(block)].map(u32::to_be_bytes);
            self.file.write_all(header.as_flattened())?;
            self.file.write_all(stored)?;
        }
        Ok(())
    }

    /// Writes the end marker and returns the underlying file.
    pub fn finish_stream(mut self) -> io::Result<W> {
        self.file.write_all(&0u32.to_be_bytes())?;
        Ok(self.file)
    }
}

/// Reads an lzop file with any number of members.
pub struct LzopReader<R> {
    file: R,
    /// The header flags of the current member, or `None` between members.
    flags: Option<u32>,
    /// The last decompressed block.
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead> LzopReader<R> {
    pub fn new(file: R) -> Self {
        Self { file, flags: None, block: Cursor::default() }
    }

    fn read_bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if (&mut self.file).take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    fn read_u32(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.file.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes))
    }

    /// Reads a checksum if `masked_flags` has a bit set.
    fn read_optional_checksum(&mut self, masked_flags: u32) -> io::Result<Option<u32>> {
        if masked_flags == 0 { Ok(None) } else { self.read_u32().map(Some) }
    }

    /// Reads the header of a member and returns its flags.
    fn read_header(&mut self) -> io::Result<u32> {
        let prefix = self.read_bytes(MAGIC.len() + VERSION_FIELDS_BYTES)?;
        let flags = self.read_u32()?;
        if !prefix.starts_with(MAGIC) || flags & (FLAG_EXTRA_FIELD | FLAG_FILTER) != 0 {
            return Err(build_lzop_error(format!(
                "the header has invalid magic bytes or unsupported flags (flags = {flags:#x})"
            )));
        }

        let name_length = self.read_bytes(FILE_ATTRIBUTES_BYTES + 1)?[FILE_ATTRIBUTES_BYTES];
        self.read_bytes(usize::from(name_length) + CHECKSUM_BYTES)?;
        Ok(flags)
    }

    /// Reads a block of `length` uncompressed bytes, and verifies the checksums of the uncompressed data.
    fn read_block(&mut self, flags: u32, length: usize) -> io::Result<Vec<u8>> {
        let stored_length = self.read_u32()? as usize;
        if length > MAX_READ_BLOCK_BYTES || stored_length > length {
            return Err(build_lzop_error(format!(
                "a block declares {stored_length} stored and {length} uncompressed bytes, expected stored <= \
                 uncompressed <= {MAX_READ_BLOCK_BYTES}"
            )));
        }

        let is_compressed = stored_length < length;
        let expected_adler32 = self.read_optional_checksum(flags & FLAG_ADLER32_UNCOMPRESSED)?;
        let expected_crc32 = self.read_optional_checksum(flags & FLAG_CRC32_UNCOMPRESSED)?;
        if is_compressed {
            self.read_optional_checksum(flags & FLAG_ADLER32_COMPRESSED)?;
            self.read_optional_checksum(flags & FLAG_CRC32_COMPRESSED)?;
        }

        let mut block = self.read_bytes(stored_length)?;
        if is_compressed {
            let compressed = std::mem::replace(&mut block, vec![0; length]);
            if lzokay::decompress::decompress(&compressed, &mut block).map_err(build_lzop_error)? < length {
                return Err(build_lzop_error(format!(
                    "a block is shorter than the {length} bytes that its header declares"
                )));
            }
        }

        if expected_adler32.is_some_and(|expected| adler32(&block) != expected)
            || expected_crc32.is_some_and(|expected| crc32(&block) != expected)
        {
            return Err(build_lzop_error(format!("a block of {length} bytes does not match its checksum")));
        }
        Ok(block)
    }
}

impl<R: BufRead> Read for LzopReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let byte_count = self.block.read(output)?;
            if byte_count > 0 || output.is_empty() || self.flags.is_none() && self.file.fill_buf()?.is_empty() {
                return Ok(byte_count);
            }

            match self.flags {
                None => self.flags = Some(self.read_header()?),
                Some(flags) => match self.read_u32()? {
                    0 => self.flags = None,
                    length => self.block = Cursor::new(self.read_block(flags, length as usize)?),
                },
            }
        }
    }
}

fn build_lzop_error(reason: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("invalid lzop data: {reason}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decompress_file(file: &[u8]) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        LzopReader::new(file).read_to_end(&mut output)?;
        Ok(output)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]
        #[test]
        fn reader_returns_the_original_data_or_an_error(
            seed: u64,
            length in 0..3_000usize,
            max_byte in prop::sample::select(&[0u8, 3, 255]),
        ) {
            let mut random = fastrand::Rng::with_seed(seed);
            let input: Vec<u8> = (0..length).map(|_| random.u8(..=max_byte)).collect();
            let mut writer = LzopWriter::new(Vec::new()).unwrap();
            for chunk in input.chunks(1_000) {
                writer.write_blocks(chunk).unwrap();
            }
            let mut file = writer.finish_stream().unwrap();

            prop_assert!(decompress_file(&file).unwrap() == input);
            prop_assert!(decompress_file(&file[..random.usize(1..file.len())]).is_err());

            let corrupt_index = random.usize(..file.len());
            file[corrupt_index] ^= random.u8(1..);
            prop_assert!(decompress_file(&file).ok().is_none_or(|output| output == input));
        }
    }
}
