//! The fetch buffer of one result column.

use std::{ffi::c_void, ops::Range};

use bytemuck::Pod;
use memmap2::MmapMut;
use odbc_api::{
    handles::{CData, CDataMut},
    sys::{CDataType, NULL_DATA},
};

const PAGE_BYTES: usize = 4 << 10;
const WORD_BYTES: usize = size_of::<u64>();
/// The minimum capacity that a resized buffer retains.
const MIN_RETAINED_BYTES: usize = 128 << 10;

/// The C type to which the driver converts a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CType {
    /// An `i64`.
    Integer,
    /// An `f32`.
    Float,
    /// An `f64`.
    Double,
    /// A year, a month and a day of 16 bits each.
    Date,
    /// Null-terminated ASCII text.
    Ascii,
    /// Null-terminated UTF-16 text.
    Utf16,
    /// Bytes without a terminator.
    Binary,
}

impl CType {
    fn to_c_data_type(self) -> CDataType {
        match self {
            Self::Integer => CDataType::SBigInt,
            Self::Float => CDataType::Float,
            Self::Double => CDataType::Double,
            Self::Date => CDataType::TypeDate,
            Self::Ascii => CDataType::Char,
            Self::Utf16 => CDataType::WChar,
            Self::Binary => CDataType::Binary,
        }
    }

    /// Returns the size of the terminator that the driver appends, or `None` for a type of fixed size.
    pub fn get_terminator_bytes(self) -> Option<usize> {
        match self {
            Self::Ascii => Some(1),
            Self::Utf16 => Some(2),
            Self::Binary => Some(0),
            Self::Integer | Self::Float | Self::Double | Self::Date => None,
        }
    }
}

/// The binding parameters of one result column.
#[derive(Debug, Clone, Copy)]
pub struct ColumnBinding {
    /// The C type to which the driver converts the values.
    pub c_type: CType,
    /// The maximum size of a value, or `None` for a LOB. It is ignored for a type of fixed size.
    pub max_bytes: Option<usize>,
}

/// The values of one column in consecutive rows.
pub struct ColumnValues<'a> {
    slots: &'a [u8],
    slot_width: usize,
    indicators: &'a [isize],
}

impl<'a> ColumnValues<'a> {
    /// Iterates over values of a fixed size. `None` is NULL.
    #[inline]
    pub fn iter_fixed<T: Pod>(&self) -> impl Iterator<Item = Option<T>> + 'a {
        let values = bytemuck::cast_slice::<u8, T>(self.slots).iter();

        values.zip(self.indicators).map(|(&value, &indicator)| (indicator != NULL_DATA).then_some(value))
    }

    /// Iterates over values of variable length, each as a slice of `T`. `None` is NULL.
    #[inline]
    pub fn iter_variable<T: Pod>(&self) -> impl Iterator<Item = Option<&'a [T]>> + 'a {
        let slots = bytemuck::cast_slice::<u8, T>(self.slots).chunks_exact(self.slot_width / size_of::<T>());

        slots.zip(self.indicators).map(|(slot, &indicator)| {
            let byte_count = usize::try_from(indicator).ok()?;
            Some(&slot[..byte_count / size_of::<T>()])
        })
    }
}

/// The output buffer of the driver, with a slot and an indicator for each row.
pub struct FetchBuffer {
    /// The type of the values.
    pub c_type: CType,
    slot_width: usize,
    memory: AlignedMemory,
    /// The length of each value in bytes, or `SQL_NULL_DATA`, or `SQL_NO_TOTAL`.
    pub indicators: Vec<isize>,
}

/// Zeroed bytes that are aligned for every C type.
enum AlignedMemory {
    Heap(Vec<u64>),
    /// A mapped page becomes resident only when it is written. The allocator would zero all of a reused allocation.
    Mapped(MmapMut),
}

impl AlignedMemory {
    fn allocate_slots(slot_width: usize, row_count: usize) -> Self {
        let byte_count = slot_width * row_count;

        if slot_width >= PAGE_BYTES
            && let Ok(mapping) = MmapMut::map_anon(byte_count)
        {
            return Self::Mapped(mapping);
        }
        Self::Heap(vec![0; byte_count.div_ceil(WORD_BYTES)])
    }

    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Heap(words) => bytemuck::cast_slice(words),
            Self::Mapped(mapping) => mapping,
        }
    }

    fn as_bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(words) => bytemuck::cast_slice_mut(words),
            Self::Mapped(mapping) => mapping,
        }
    }
}

impl FetchBuffer {
    /// Allocates `row_count` slots of `slot_width` bytes.
    pub fn new(c_type: CType, slot_width: usize, row_count: usize) -> Self {
        let memory = AlignedMemory::allocate_slots(slot_width, row_count);

        Self { c_type, slot_width, memory, indicators: vec![0; row_count] }
    }

    /// Changes the slot width of a single-row buffer, and preserves its contents.
    pub fn resize_slot(&mut self, slot_width: usize) {
        if let AlignedMemory::Heap(words) = &mut self.memory {
            words.resize(slot_width.div_ceil(WORD_BYTES), 0);
            words.shrink_to((2 * slot_width).max(MIN_RETAINED_BYTES) / WORD_BYTES);
            self.slot_width = slot_width;
        }
    }

    /// Returns the values of `rows`.
    pub fn get_values(&self, rows: Range<usize>) -> ColumnValues<'_> {
        let slots = &self.memory.as_bytes()[rows.start * self.slot_width..rows.end * self.slot_width];

        ColumnValues { slots, slot_width: self.slot_width, indicators: &self.indicators[rows] }
    }

    /// Returns the fetch target that starts at `byte_offset`, which must be zero unless the buffer has a single row.
    pub fn as_target(&mut self, byte_offset: usize) -> FetchTarget<'_> {
        FetchTarget {
            c_type: self.c_type,
            slots: &mut self.memory.as_bytes_mut()[byte_offset..],
            slot_width: self.slot_width - byte_offset,
            indicators: &mut self.indicators,
        }
    }

    /// Returns the index of the first of `rows` whose value is longer than its slot.
    pub fn find_truncated_row(&self, rows: Range<usize>) -> Option<usize> {
        let capacity = (self.slot_width - self.c_type.get_terminator_bytes()?).cast_signed();
        let is_truncated = |&indicator: &isize| indicator > capacity || indicator < NULL_DATA;
        let indicators = &self.indicators[rows.clone()];

        // The fold has no early exit, so it is vectorized, and truncation is rare.
        if !indicators.iter().fold(false, |has_match, indicator| has_match | is_truncated(indicator)) {
            return None;
        }
        indicators.iter().position(is_truncated).map(|offset| rows.start + offset)
    }
}

/// A buffer, or the unwritten suffix of a single-row buffer, with the traits that odbc-api requires.
pub struct FetchTarget<'a> {
    c_type: CType,
    slot_width: usize,
    slots: &'a mut [u8],
    indicators: &'a mut [isize],
}

// SAFETY: `slots` contains `slot_width` bytes for each indicator, and is aligned for every C type that is used.
unsafe impl CData for FetchTarget<'_> {
    fn cdata_type(&self) -> CDataType {
        self.c_type.to_c_data_type()
    }

    fn indicator_ptr(&self) -> *const isize {
        self.indicators.as_ptr()
    }

    fn value_ptr(&self) -> *const c_void {
        self.slots.as_ptr().cast()
    }

    fn buffer_length(&self) -> isize {
        self.slot_width.cast_signed()
    }
}

// SAFETY: the pointers are those of `CData`, and both slices are borrowed mutably.
unsafe impl CDataMut for FetchTarget<'_> {
    fn mut_indicator_ptr(&mut self) -> *mut isize {
        self.indicators.as_mut_ptr()
    }

    fn mut_value_ptr(&mut self) -> *mut c_void {
        self.slots.as_mut_ptr().cast()
    }
}
