//! Converts a group's links to and from the form in which they pass between processes.

use crate::hdf5::sys::{self, H5L_info2_t};
use crate::model::Result;
use crate::model::traverse::links::{LinkStack, get_c_str_at};
use crate::model::traverse::lookahead::{LinkTarget, Listing};
use std::ops::Range;

/// Encodes `range` of `links`, without creation order and character set.
pub fn encode_links(links: &LinkStack<H5L_info2_t>, range: Range<usize>) -> Listing {
    let mut listing = Listing::default();
    for index in range {
        let link = links.get_link(index);
        let target = link.hard_link_token().map_or_else(
            || LinkTarget::Symbolic { link_type: link.type_, value_size: link.value_size() },
            |token| LinkTarget::Hard(u128::from_le_bytes(token.__data)),
        );
        listing.push_link(links.get_name(index).to_bytes_with_nul(), target);
    }
    listing
}

pub fn decode_links(listing: &Listing, links: &mut LinkStack<H5L_info2_t>) -> Result<()> {
    for (name, target) in listing.iter() {
        let mut link = H5L_info2_t::default();
        match target {
            LinkTarget::Hard(token) => {
                (link.type_, link.u.token) = (sys::H5L_TYPE_HARD, token.to_le_bytes().into())
            }
            LinkTarget::Symbolic { link_type, value_size } => {
                (link.type_, link.u.val_size) = (link_type, value_size)
            }
        }
        links.push(get_c_str_at(name, 0), link)?;
    }
    Ok(())
}
