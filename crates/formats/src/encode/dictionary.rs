//! The distinct values of a column, with IDs in insertion order.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::primitives::non_null_values::ValueSpan;

/// The value count after which a column with mostly distinct values falls back from dictionary encoding.
const SAMPLE_VALUE_COUNT: usize = 5000;
/// The total entry size at which a column with mostly distinct values falls back from dictionary encoding.
const SAMPLE_BYTES: usize = 1 << 20;

/// The longest string that is compared as one integer key, whose top byte is the length.
const MAX_INLINE_BYTES: usize = 15;
const KEY_LENGTH_SHIFT: u32 = 120;
/// The top byte of a key that is the hash of a long string.
const HASHED_KEY_TAG: u128 = 0xff << KEY_LENGTH_SHIFT;

/// For each inline length `n`, the mask that selects the low `n` bytes.
const INLINE_MASKS: [u128; MAX_INLINE_BYTES + 1] = {
    let mut masks = [0; MAX_INLINE_BYTES + 1];
    let mut length = 0;
    while length <= MAX_INLINE_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

const EMPTY_SLOT: u32 = u32::MAX;
const MIN_SLOT_COUNT: usize = 256;
/// Limits the load factor of the hash table to 0.25, so that nearly every lookup needs only one probe.
const MIN_SLOTS_PER_ENTRY: usize = 4;
/// The approximate memory overhead of an entry, excluding its data.
const ENTRY_OVERHEAD_BYTES: usize = 32;

/// Maps values to IDs, for dictionary encoding.
#[derive(Default)]
pub struct Dictionary {
    /// An open-addressing hash table of IDs.
    slots: Vec<u32>,
    hasher: RandomState,
    /// For each entry, the value itself if it is short, and its hash otherwise.
    keys: Vec<u128>,
    /// For each entry, its end offset in `entry_bytes`.
    end_offsets: Vec<usize>,
    entry_bytes: Vec<u8>,
}

impl Dictionary {
    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Returns the total length of the entries.
    pub fn get_data_size(&self) -> usize {
        self.entry_bytes.len()
    }

    /// Returns the approximate memory use in bytes.
    pub fn estimate_memory(&self) -> usize {
        self.entry_bytes.len() + ENTRY_OVERHEAD_BYTES * self.len() + size_of::<u32>() * self.slots.len()
    }

    /// Returns true if at most 80% of `value_count` values are distinct, which is Apache ORC's threshold.
    pub fn is_effective(&self, value_count: usize) -> bool {
        self.len() * 5 <= value_count * 4
    }

    /// Returns true if `value_count` values are a large enough sample to show that the dictionary is not effective.
    pub fn should_fall_back(&self, value_count: usize) -> bool {
        (value_count >= SAMPLE_VALUE_COUNT || self.get_data_size() >= SAMPLE_BYTES) && !self.is_effective(value_count)
    }

    /// Returns the bytes of the entry with `id`.
    #[inline]
    pub fn get_entry(&self, id: u32) -> &[u8] {
        let start = if id == 0 { 0 } else { self.end_offsets[id as usize - 1] };
        &self.entry_bytes[start..self.end_offsets[id as usize]]
    }

    /// Returns the ID of the value that is the lowest `width` bytes of `key`, and inserts the value if it is new.
    #[inline(always)]
    pub fn intern_fixed(&mut self, key: u128, width: usize) -> u32 {
        self.find_id(key, |_| true).unwrap_or_else(|| self.insert_entry(key, &key.to_le_bytes()[..width]))
    }

    /// Returns the ID of the value at `span` in `data`, and inserts the value if it is new.
    ///
    /// Any bytes of `data` after `span` allow a short value to be loaded with one instruction.
    #[inline(always)]
    pub fn intern_bytes(&mut self, data: &[u8], span: ValueSpan) -> u32 {
        let value = span.get_bytes(data);
        let is_hashed = value.len() > MAX_INLINE_BYTES;
        let key = if is_hashed {
            u128::from(self.hasher.hash_one(value)) | HASHED_KEY_TAG
        } else {
            let window = data[span.start..].first_chunk().copied().unwrap_or_else(|| pad_with_zeros(value));
            u128::from_le_bytes(window) & INLINE_MASKS[value.len()] | (value.len() as u128) << KEY_LENGTH_SHIFT
        };

        self.find_id(key, |id| !is_hashed || self.get_entry(id) == value)
            .unwrap_or_else(|| self.insert_entry(key, value))
    }

    /// Returns the IDs sorted lexicographically by entry, as the ORC specification requires.
    pub fn sort_ids(&self) -> Vec<u32> {
        let load_prefix = |entry: &[u8]| u128::from_be_bytes(pad_with_zeros(&entry[..entry.len().min(16)]));
        let mut prefixed_ids: Vec<_> = (0..self.len() as u32).map(|id| (load_prefix(self.get_entry(id)), id)).collect();

        prefixed_ids.sort_unstable_by(|(left_prefix, left_id), (right_prefix, right_id)| {
            left_prefix.cmp(right_prefix).then_with(|| self.get_entry(*left_id).cmp(self.get_entry(*right_id)))
        });
        prefixed_ids.into_iter().map(|(_, id)| id).collect()
    }

    #[inline(always)]
    fn find_id(&self, key: u128, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let mut slot = self.hasher.hash_one(key) as usize;

        // Probing ends at an empty slot, whose ID is out of range for `keys`.
        loop {
            let id = *self.slots.get(slot & self.slots.len().wrapping_sub(1))?;
            if *self.keys.get(id as usize)? == key && is_match(id) {
                return Some(id);
            }
            slot = slot.wrapping_add(1);
        }
    }

    #[inline(never)]
    fn insert_entry(&mut self, key: u128, value: &[u8]) -> u32 {
        let new_id = self.keys.len();
        self.keys.push(key);
        self.entry_bytes.extend_from_slice(value);
        self.end_offsets.push(self.entry_bytes.len());

        let mut first_unindexed_id = new_id;
        if MIN_SLOTS_PER_ENTRY * self.keys.len() > self.slots.len() {
            self.slots = vec![EMPTY_SLOT; (2 * self.slots.len()).max(MIN_SLOT_COUNT)];
            first_unindexed_id = 0;
        }

        let slot_mask = self.slots.len() - 1;
        for id in first_unindexed_id..=new_id {
            let mut slot = self.hasher.hash_one(self.keys[id]) as usize & slot_mask;
            while self.slots[slot] != EMPTY_SLOT {
                slot = (slot + 1) & slot_mask;
            }
            self.slots[slot] = id as u32;
        }
        new_id as u32
    }
}

fn pad_with_zeros(value: &[u8]) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..value.len()].copy_from_slice(value);
    padded
}
