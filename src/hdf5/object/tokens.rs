//! Object tokens as hash keys, under any VOL connector.

use super::location::Location;
use crate::hdf5::suppress_error_output;
use crate::hdf5::sys::{H5O_info2_t, H5O_token_t};
use crate::model::traverse::objects::{ObjectIdentity, Token};
use std::ptr;

/// `H5O_TOKEN_UNDEF`
pub const UNDEFINED_TOKEN: H5O_token_t = H5O_token_t { __data: [0xff; 16] };

impl From<Token> for H5O_token_t {
    fn from(bytes: Token) -> Self {
        Self { __data: bytes }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    /// Equal tokens have equal bytes, which hold the address of the object's header.
    Native,
    /// The connector may compare tokens with different bytes as equal.
    Other,
}

impl Connector {
    pub fn from_location(location: Location) -> Self {
        let mut name = [0u8; 8];
        // SAFETY: `name` is passed with its length.
        let length = suppress_error_output(|| unsafe {
            call!(H5VLget_connector_name(location.id(), name.as_mut_ptr().cast(), name.len()))
        });
        if length > 0 && name.starts_with(b"native\0") { Self::Native } else { Self::Other }
    }

    /// Returns a valid token whose bytes are equal if and only if the connector compares the tokens as equal.
    pub fn canonicalize_token(self, location: Location, token: H5O_token_t) -> Token {
        match self {
            Self::Native => token.__data,
            // If the connector cannot serialise tokens, they are compared bytewise, as libhdf5 does by
            // default.
            Self::Other => {
                suppress_error_output(|| round_trip_token(location, token)).unwrap_or(token).__data
            }
        }
    }

    pub fn get_identity(self, location: Location, info: &H5O_info2_t) -> ObjectIdentity {
        ObjectIdentity { file_number: info.fileno, token: self.canonicalize_token(location, info.token) }
    }
}

/// Converts `token` to a string and back, which discards any bytes that the connector ignores.
fn round_trip_token(location: Location, token: H5O_token_t) -> Option<H5O_token_t> {
    let mut text = ptr::null_mut();
    let mut parsed = H5O_token_t::default();
    // SAFETY: libhdf5 allocates `text` or leaves it null, and it is freed after its one use.
    unsafe {
        check!(H5Otoken_to_str(location.id(), &token, &mut text)).ok().filter(|_| !text.is_null())?;
        let status = call!(H5Otoken_from_str(location.id(), text, &mut parsed));
        call!(H5free_memory(text.cast()));
        (status >= 0 && parsed.__data != UNDEFINED_TOKEN.__data).then_some(parsed)
    }
}

/// Formats the token of `object` as the tools print it.
pub fn format_token(object: Location) -> crate::model::Result<String> {
    let token = object.get_info(crate::hdf5::sys::H5O_INFO_BASIC)?.token;
    let mut text = ptr::null_mut();
    // SAFETY: `text` stays null, or is set to a string that libhdf5 allocates for the caller.
    let text = unsafe {
        crate::hdf5::buffers::take_allocated_string(|| {
            call!(H5Otoken_to_str(object.id(), &token, &mut text));
            text
        })
    };
    text.map(String::from_utf8_lossy_owned)
}

/// Returns the address in a native `token`, relative to the end of the user block.
pub(crate) fn get_native_address(location: Location, token: H5O_token_t) -> Option<u64> {
    let mut address = 0;
    // SAFETY: the output pointer refers to a local integer.
    (unsafe { call!(H5VLnative_token_to_addr(location.id(), token, &mut address)) } >= 0).then_some(address)
}
