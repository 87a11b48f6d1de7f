//! Predicts the objects that a depth-first traversal will visit next, from the groups that are listed so far.
//!
//! Each link has a *position*: its index in its group, after the position of that group. For a root with the links
//! `a` and `b`, `/a` is at [0], `/a/x` at [0, 0] and `/b` at [1]. The order of positions is the traversal order, so
//! the members of `/a` precede `/b` even if they become known later.

use super::object_set::ObjectSet;
use super::objects::{ObjectIdentity, Token};
use crate::model::OutOfMemory;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::iter;
use std::rc::Rc;

/// Bounds the cost of a position. Below this depth, the prediction is only approximate.
const MAX_POSITION_LENGTH: usize = 32;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum LinkTarget {
    /// A token, as an integer because that has a short encoding.
    Hard(u128),
    Symbolic {
        link_type: i32,
        value_size: usize,
    },
}

/// The links of a group in traversal order, in a compact encoding.
#[derive(Default, Deserialize, Serialize)]
pub struct Listing {
    bytes: Vec<u8>,
    hard_link_count: usize,
    pub has_symbolic_links: bool,
}

impl Listing {
    /// `name` includes its NUL.
    pub fn push_link(&mut self, name: &[u8], target: LinkTarget) {
        self.bytes.extend(postcard::to_vec(&(name, target)).expect("a link is serializable"));
        match target {
            LinkTarget::Hard(_) => self.hard_link_count += 1,
            LinkTarget::Symbolic { .. } => self.has_symbolic_links = true,
        }
    }

    /// Decodes the link at `offset`, and advances `offset` to the next.
    fn read_link(&self, offset: &mut usize) -> Option<(&[u8], LinkTarget)> {
        let (link, remainder) = postcard::take_from_bytes(&self.bytes[*offset..]).ok()?;
        *offset = self.bytes.len() - remainder.len();
        Some(link)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], LinkTarget)> {
        let mut offset = 0;
        iter::from_fn(move || self.read_link(&mut offset))
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(Vec<isize>);

/// An object that the traversal will visit, and the path at which it is expected first.
#[derive(Deserialize, Serialize)]
pub struct Prediction {
    pub token: Token,
    pub path: Vec<u8>,
}

/// The position of a predicted object.
pub struct LinkPosition(Rc<Position>, isize);

impl LinkPosition {
    fn to_position(&self) -> Position {
        Position(self.0.0.iter().copied().chain([self.1]).take(MAX_POSITION_LENGTH).collect())
    }
}

/// The links of a group that are not predicted yet.
struct Cursor {
    listing: Rc<Listing>,
    offset: usize,
    next_link: LinkPosition,
    /// `None` if predictions need no paths.
    group_path: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Lookahead {
    /// The keys are the position of the next link, and a serial number that decreases.
    cursors: BTreeMap<(Position, isize), Cursor>,
    last_serial_number: isize,
    /// The objects that were predicted or visited.
    claimed: ObjectSet,
    /// An upper bound on the number of further predictions.
    pub link_count: usize,
}

impl Lookahead {
    /// Adds the links of the group at `position`. Without a position, they precede all others.
    pub fn add_group(&mut self, listing: Rc<Listing>, position: Option<&LinkPosition>, path: Option<&[u8]>) {
        if listing.hard_link_count > 0 {
            self.link_count += listing.hard_link_count;
            let position =
                position.map_or(Position(vec![self.last_serial_number]), LinkPosition::to_position);
            let group_path = path.map(|path| path.trim_suffix(b"/").to_vec());
            self.insert_cursor(Cursor {
                listing,
                offset: 0,
                next_link: LinkPosition(position.into(), 0),
                group_path,
            });
        }
    }

    fn insert_cursor(&mut self, cursor: Cursor) {
        self.last_serial_number -= 1;
        self.cursors.insert((cursor.next_link.to_position(), self.last_serial_number), cursor);
    }

    /// Excludes `token` from later predictions. Returns false if it was excluded already, or cannot be.
    pub fn claim_object(&mut self, token: Token) -> Result<bool, OutOfMemory> {
        let identity = ObjectIdentity { file_number: 0, token };
        Ok(!self.claimed.contains(identity) && self.claimed.insert(identity)?)
    }

    /// Returns up to `max_count` objects that were not claimed before, in the expected order.
    pub fn predict_objects(
        &mut self,
        max_count: usize,
    ) -> Result<Vec<(Prediction, LinkPosition)>, OutOfMemory> {
        let mut predictions = Vec::new();
        while predictions.len() < max_count
            && let Some((_, mut cursor)) = self.cursors.pop_first()
        {
            while predictions.len() < max_count
                && let Some((name, target)) = cursor.listing.read_link(&mut cursor.offset)
            {
                let position = LinkPosition(cursor.next_link.0.clone(), cursor.next_link.1);
                cursor.next_link.1 += 1;
                let LinkTarget::Hard(token) = target else { continue };
                self.link_count -= 1;
                if self.claim_object(token.to_le_bytes())? {
                    let path = cursor
                        .group_path
                        .as_ref()
                        .map_or_default(|path| [path, &b"/"[..], name.trim_suffix(b"\0")].concat());
                    predictions.push((Prediction { token: token.to_le_bytes(), path }, position));
                }
            }
            if cursor.offset < cursor.listing.bytes.len() {
                self.insert_cursor(cursor);
            }
        }
        Ok(predictions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_listing(links: &[(&str, u128)]) -> Rc<Listing> {
        let mut listing = Listing::default();
        for (name, address) in links {
            listing.push_link(format!("{name}\0").as_bytes(), LinkTarget::Hard(address * 64));
        }
        listing.into()
    }

    #[test]
    fn members_precede_later_siblings_and_each_object_is_predicted_once() {
        let mut lookahead = Lookahead::default();
        lookahead.add_group(create_listing(&[("a", 1), ("b", 2), ("c", 3), ("d", 4)]), None, Some(b"/"));
        let groups = lookahead.predict_objects(2).unwrap();
        lookahead.add_group(create_listing(&[("x", 5)]), Some(&groups[0].1), Some(&groups[0].0.path));
        lookahead.add_group(
            create_listing(&[("y", 3), ("z", 5)]),
            Some(&groups[1].1),
            Some(&groups[1].0.path),
        );
        let paths = lookahead.predict_objects(9).unwrap().into_iter().map(|(prediction, _)| prediction.path);
        assert_eq!(Vec::from_iter(paths), [&b"/a/x"[..], b"/b/y", b"/d"]);
        assert_eq!(lookahead.link_count, 0);
    }
}
