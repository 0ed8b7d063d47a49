//! Reads secret keys from a Java key store in the JCEKS format, which Hadoop's credential stores use.

use std::ops::Range;

use cbc::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};
use md5::{Digest, Md5};
use tdferry_core::{Error, Result};

/// The environment variable that contains the password of the key store.
pub(crate) const STORE_PASSWORD_VARIABLE: &str = "HADOOP_CREDSTORE_PASSWORD";

const MAGIC: &[u8] = &[0xce; 4];
const SECRET_KEY_ENTRY_TAG: [u8; 4] = 3u32.to_be_bytes();

/// The class descriptor of `byte[]` in Java's serialization, which directly precedes the first array of a stream.
const BYTE_ARRAY_DESCRIPTOR: &[u8] = b"[B\xac\xf3\x17\xf8\x06\x08\x54\xe0\x02\x00\x00xp";

/// The length of the prefix of each later array: a tag, and a reference to the class descriptor.
const BYTE_ARRAY_REFERENCE_LENGTH: usize = 6;

/// The position of the salt in the DER encoding of `SEQUENCE { salt OCTET STRING, iterationCount INTEGER }`.
const SALT_RANGE: Range<usize> = 4..12;

/// The offset of the iteration count in the same encoding.
const ITERATION_COUNT_OFFSET: usize = 14;

/// Java's limit on the iteration count.
const MAX_ITERATION_COUNT: u32 = 5_000_000;

const TRIPLE_DES_KEY_LENGTH: usize = 24;

/// Returns the secret that `key_store` stores under `alias`, or `None` if it has no such entry.
pub(crate) fn find_secret(key_store: &[u8], alias: &str, store_password: &str) -> Result<Option<String>> {
    if !key_store.starts_with(MAGIC) {
        return Err(Error::new_failed("the file is not a JCEKS key store"));
    }

    let alias = alias.to_lowercase();
    let entry_header = [&SECRET_KEY_ENTRY_TAG[..], &(alias.len() as u16).to_be_bytes(), alias.as_bytes()].concat();
    let Some(entry) = skip_past_marker(key_store, &entry_header) else {
        return Ok(None);
    };

    let Some(secret) = unseal_entry(entry, store_password) else {
        return Err(Error::new_failed("the key store's password is incorrect, or the key store is corrupt")
            .with_hint(format!("Set {STORE_PASSWORD_VARIABLE} to the key store's password.")));
    };
    Ok(Some(secret))
}

/// Decrypts a serialized `SealedObject`, whose first two fields are the cipher's parameters and the encrypted key.
fn unseal_entry(entry: &[u8], store_password: &str) -> Option<String> {
    let mut remainder = skip_past_marker(entry, BYTE_ARRAY_DESCRIPTOR)?;
    let parameters = PbeParameters::parse(take_byte_array(&mut remainder)?)?;
    remainder.split_off(..BYTE_ARRAY_REFERENCE_LENGTH)?;
    let mut ciphertext = take_byte_array(&mut remainder)?.to_vec();

    let serialized_key = parameters.decrypt_in_place(&mut ciphertext, store_password)?;
    let secret = take_byte_array(&mut skip_past_marker(serialized_key, BYTE_ARRAY_DESCRIPTOR)?)?;
    String::from_utf8(secret.into()).ok()
}

/// Returns the bytes that follow the first occurrence of `marker`.
fn skip_past_marker<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    let offset = bytes.windows(marker.len()).position(|window| window == marker)?;

    Some(&bytes[offset + marker.len()..])
}

/// Removes an array with a four-byte length prefix from the start of `remainder`.
fn take_byte_array<'a>(remainder: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(remainder.split_off(..size_of::<u32>())?.try_into().ok()?);

    remainder.split_off(..length as usize)
}

/// The parameters of Sun's password-based cipher `PBEWithMD5AndTripleDES`.
struct PbeParameters {
    salt: [u8; 8],
    iteration_count: u32,
}

impl PbeParameters {
    fn parse(der: &[u8]) -> Option<Self> {
        let salt = der.get(SALT_RANGE)?.try_into().ok()?;
        let count_bytes = der.get(ITERATION_COUNT_OFFSET..).filter(|bytes| bytes.len() <= size_of::<u32>())?;
        let iteration_count = count_bytes.iter().fold(0, |count, &byte| count << 8 | u32::from(byte));

        (1..=MAX_ITERATION_COUNT).contains(&iteration_count).then_some(Self { salt, iteration_count })
    }

    /// Returns the plaintext without its padding, or `None` if the padding is invalid.
    fn decrypt_in_place<'a>(&self, ciphertext: &'a mut [u8], password: &str) -> Option<&'a [u8]> {
        let key_material = self.derive_key_material(password);
        let (key, initialization_vector) = key_material.split_at(TRIPLE_DES_KEY_LENGTH);

        let decryptor = cbc::Decryptor::<des::TdesEde3>::new_from_slices(key, initialization_vector).ok()?;
        decryptor.decrypt_padded::<Pkcs7>(ciphertext).ok()
    }

    /// Returns the key followed by the initialization vector. Each half of the salt yields one MD5 digest.
    fn derive_key_material(&self, password: &str) -> Vec<u8> {
        let mut salt = self.salt;
        let (first_half, second_half) = salt.split_at_mut(self.salt.len() / 2);
        if first_half == second_half {
            first_half.reverse();
        }

        let mut key_material = Vec::new();
        for half in [first_half, second_half] {
            let mut digest = half.to_vec();
            for _ in 0..self.iteration_count {
                digest = Md5::new().chain_update(digest).chain_update(password).finalize().to_vec();
            }
            key_material.extend(digest);
        }
        key_material
    }
}
