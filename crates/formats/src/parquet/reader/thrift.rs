//! Scans the integers in a page header or a footer, so that they can be validated before the library uses them.

use crate::primitives::varint;

const MAX_DEPTH: usize = 16;

/// The type codes of Thrift's compact protocol.
const TYPE_TRUE: u8 = 1;
const TYPE_FALSE: u8 = 2;
const TYPE_I8: u8 = 3;
const TYPE_I16: u8 = 4;
const TYPE_I32: u8 = 5;
const TYPE_I64: u8 = 6;
const TYPE_DOUBLE: u8 = 7;
const TYPE_BINARY: u8 = 8;
const TYPE_LIST: u8 = 9;
const TYPE_SET: u8 = 10;
const TYPE_STRUCT: u8 = 12;

/// The mask of the type code in the low four bits of a field header or a list header.
const TYPE_MASK: u8 = 0x0f;
/// The sentinel length in a list header, which indicates that the actual length follows as a varint.
const LONG_LIST_LENGTH: u8 = 15;
/// The field header that ends a struct.
const FIELD_STOP: u8 = 0;

/// Consumes the struct at the front of `input`. Returns `None` if the struct is truncated or invalid.
///
/// `visit` receives the path of field IDs and the value of each integer and boolean. It also receives the path of each
/// struct, with the value 0.
pub fn scan_struct(input: &mut &[u8], visit: &mut dyn FnMut(&[i64], i64)) -> Option<()> {
    ThriftScanner { path: Vec::new(), visit }.scan_value(TYPE_STRUCT, input, 0)
}

struct ThriftScanner<'a> {
    path: Vec<i64>,
    visit: &'a mut dyn FnMut(&[i64], i64),
}

impl ThriftScanner<'_> {
    fn scan_value(&mut self, type_code: u8, input: &mut &[u8], depth: usize) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }

        match type_code {
            TYPE_TRUE | TYPE_FALSE | TYPE_I8 => _ = input.split_off_first()?,
            TYPE_I16 | TYPE_I32 | TYPE_I64 => (self.visit)(&self.path, varint::take_signed(input)?),
            TYPE_DOUBLE => _ = input.split_off(..size_of::<f64>())?,
            TYPE_BINARY => {
                let length = take_length(input)?;
                input.split_off(..length)?;
            }
            TYPE_LIST | TYPE_SET => {
                let header = *input.split_off_first()?;
                let length =
                    if header >> 4 == LONG_LIST_LENGTH { take_length(input)? } else { usize::from(header >> 4) };
                for _ in 0..length {
                    self.scan_value(header & TYPE_MASK, input, depth + 1)?;
                }
            }
            TYPE_STRUCT => self.scan_fields(input, depth)?,
            _ => return None,
        }
        Some(())
    }

    fn scan_fields(&mut self, input: &mut &[u8], depth: usize) -> Option<()> {
        (self.visit)(&self.path, 0);
        self.path.push(0);

        loop {
            let header = *input.split_off_first()?;
            if header == FIELD_STOP {
                self.path.pop();
                return Some(());
            }

            let field_id = self.path.last_mut()?;
            *field_id = match header >> 4 {
                0 => varint::take_signed(input)?,
                id_delta => field_id.checked_add(id_delta.into())?,
            };

            // The value of a boolean field is encoded in its header.
            match header & TYPE_MASK {
                TYPE_TRUE => (self.visit)(&self.path, 1),
                TYPE_FALSE => (self.visit)(&self.path, 0),
                type_code => self.scan_value(type_code, input, depth + 1)?,
            }
        }
    }
}

fn take_length(input: &mut &[u8]) -> Option<usize> {
    usize::try_from(varint::take_unsigned(input)?).ok()
}
