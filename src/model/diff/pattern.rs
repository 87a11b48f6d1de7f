//! The glob patterns of `--ignore-path`, `--ignore-attribute`, `--atol` and `--rtol`.
//!
//! The matcher is a nondeterministic automaton over bytes. Unlike a glob library, it exposes its state after a
//! group's path. Two paths of one group with the same state select the same members, so a cycle of hard links
//! needs only finitely many comparisons.

use crate::model::text::Escaped;
use std::cell::Cell;
use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
enum Token {
    Literal(u8),
    /// The first byte of a character that is in the ranges or, if the flag is set, is not.
    OneOf(Vec<RangeInclusive<u8>>, bool),
    /// The remaining bytes of a UTF-8 character.
    Continuation,
    AnyBytes,
    /// The next two tokens are optional.
    OptionalPair,
}

/// The indexes of the tokens that can match the next byte. The index after the last token means a match.
type ActiveTokens = Vec<usize>;

/// `None` if the pattern matches the group and therefore all its members.
pub type GroupState = Option<ActiveTokens>;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The option and the pattern, for messages.
    description: String,
    tokens: Vec<Token>,
    has_matched: Cell<bool>,
}

/// Parses the text that follows `[`. Returns the token, and the text that follows the class.
fn parse_class(text: &[u8]) -> Result<(Token, &[u8]), &'static str> {
    let is_negated = matches!(text, [b'!' | b'^', ..]);
    let text = &text[usize::from(is_negated)..];
    let length = 1 + text
        .iter()
        .skip(1)
        .position(|&byte| byte == b']')
        .ok_or(r"unclosed [; write \[ for a bracket")?;
    text[..length].is_ascii().ok_or("a class in brackets can contain only ASCII characters")?;
    let (mut members, mut ranges) = (&text[..length], Vec::new());
    while let [first, b'-', last, rest @ ..] | [first @ last, rest @ ..] = members {
        ranges.push(*first..=*last);
        members = rest;
    }
    Ok((Token::OneOf(ranges, is_negated), &text[length + 1..]))
}

fn parse_tokens(mut text: &[u8]) -> Result<Vec<Token>, &'static str> {
    let mut tokens = Vec::new();
    loop {
        let starts_component = matches!(tokens.last(), None | Some(Token::Literal(b'/')));
        let (new_tokens, rest) = match text {
            [] => return Ok(tokens),
            [b'*', b'*', b'/', rest @ ..] if starts_component => {
                (vec![Token::OptionalPair, Token::AnyBytes, Token::Literal(b'/')], rest)
            }
            // A name is not empty, so `/*` does not match the root group.
            [b'*', rest @ ..] if rest.is_empty() && !tokens.is_empty() && starts_component => {
                (vec![Token::OneOf(Vec::new(), true), Token::AnyBytes], rest)
            }
            [b'*', rest @ ..] => (vec![Token::AnyBytes], rest),
            [b'?', rest @ ..] => (vec![Token::OneOf(Vec::new(), true), Token::Continuation], rest),
            [b'[', rest @ ..] => {
                parse_class(rest).map(|(class, rest)| (vec![class, Token::Continuation], rest))?
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (vec![Token::Literal(*byte)], rest),
        };
        tokens.extend(new_tokens);
        text = rest;
    }
}

impl Pattern {
    /// Creates a pattern for attribute names. `option` is the option's spelling.
    pub fn for_names(option: &str, text: &[u8]) -> Result<Self, &'static str> {
        (!text.is_empty()).ok_or("expected a pattern")?;
        let description = format!("{option} \"{}\"", Escaped(text));
        Ok(Self { description, tokens: parse_tokens(text)?, has_matched: Cell::new(false) })
    }

    /// Creates a pattern for absolute paths. The leading slash and a trailing one are optional.
    pub fn for_paths(option: &str, text: &[u8]) -> Result<Self, &'static str> {
        let prefix: &[u8] = if matches!(text, [b'*', ..]) { b"" } else { b"/" };
        let tokens = parse_tokens(&[prefix, text.trim_suffix(b"/").trim_prefix(b"/")].concat())?;
        Ok(Self { tokens, ..Self::for_names(option, text)? })
    }

    fn activate_token(&self, active: &mut ActiveTokens, first_index: usize) {
        let mut pending = Some(first_index);
        while let Some(index) = pending.take().filter(|index| !active.contains(index)) {
            active.push(index);
            match self.tokens.get(index) {
                Some(Token::Continuation | Token::AnyBytes) => pending = Some(index + 1),
                Some(Token::OptionalPair) => {
                    self.activate_token(active, index + 1);
                    pending = Some(index + 3);
                }
                _ => {}
            }
        }
    }

    /// Returns the active tokens after `text`, or `None` as soon as the pattern matches a prefix whose length
    /// satisfies `is_boundary`.
    fn run_automaton(
        &self,
        text: impl Iterator<Item = u8>,
        is_boundary: impl Fn(usize) -> bool,
    ) -> GroupState {
        let (mut active, mut next) = (Vec::new(), Vec::new());
        self.activate_token(&mut active, 0);
        let mut previous_byte = 0u8;
        for (index, byte) in text.enumerate() {
            let is_continuation = (0x80..0xc0).contains(&byte) && !previous_byte.is_ascii();
            previous_byte = byte;
            for token_index in active.drain(..) {
                let next_index = match self.tokens.get(token_index) {
                    Some(Token::Literal(literal)) if *literal == byte => token_index + 1,
                    Some(Token::OneOf(ranges, is_negated))
                        if !is_continuation
                            && ranges.iter().any(|range| range.contains(&byte)) != *is_negated =>
                    {
                        token_index + 1
                    }
                    Some(Token::Continuation) if is_continuation => token_index,
                    Some(Token::AnyBytes) => token_index,
                    _ => continue,
                };
                self.activate_token(&mut next, next_index);
            }
            std::mem::swap(&mut active, &mut next);
            if active.is_empty() {
                break;
            } else if is_boundary(index + 1) && active.contains(&self.tokens.len()) {
                self.has_matched.set(true);
                return None;
            }
        }
        active.sort_unstable();
        Some(active)
    }

    pub fn matches_name(&self, name: &[u8]) -> bool {
        self.run_automaton(name.iter().copied(), |length| length == name.len()).is_none()
    }

    fn run_on_path(&self, path: &[u8], suffix: &[u8]) -> GroupState {
        // A start path that the user typed can have empty components and dots.
        let get_components = || path.split(|&byte| byte == b'/').skip(1);
        let is_name = |component: &&[u8]| !matches!(*component, b"" | b".");
        if path.len() > 1 && !get_components().all(|component| is_name(&component)) {
            let names = Vec::from_iter(get_components().filter(is_name));
            return self.run_on_path(
                &[b"/", &names.join(&b'/')[..]].concat(),
                if names.is_empty() { b"" } else { suffix },
            );
        }
        let ends_component = |length| length == 1 || length == path.len() || path.get(length) == Some(&b'/');
        self.run_automaton(path.iter().chain(suffix).copied(), ends_component)
    }

    /// Whether the pattern matches the absolute `path`, or a group that contains it.
    pub fn matches_path(&self, path: &[u8]) -> bool {
        self.run_on_path(path, b"").is_none()
    }

    /// Returns a value that determines which descendants of the group at `path` match.
    pub fn get_group_state(&self, path: &[u8]) -> GroupState {
        self.run_on_path(path, if path == b"/" { b"" } else { b"/" })
    }

    pub fn has_matched(&self) -> bool {
        self.has_matched.get()
    }

    pub fn description(&self) -> &str {
        &self.description
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_patterns_match_paths_and_their_descendants() {
        for (pattern, matching, other) in [
            ("/g/d", "/g/d /g/d/x", "/g /g/dx /h/g/d"),
            ("g/", "/g /g/d", "/ /gg"),
            ("/g/*", "/g/d /g/h/d", "/g /gd"),
            ("*/p", "/p /a/b/p /p/x", "/ap /p2"),
            ("/**/p", "/p /a/b/p", "/ap"),
            ("/caf?", "/café /cafe", "/caf /cafés"),
            ("/run[0-3x]", "/run2 /runx", "/run4 /run-"),
            ("/[!a]", "/b /é", "/a /bb"),
            (r"/ch\[1]", "/ch[1]", "/ch1"),
            ("/", "/ /a/b", ""),
            ("/*", "/a /a/b", "/ /."),
            ("/x", "/./x //x /x/", "/.x"),
            ("/run**/time", "/run/time /run1/a/time", "/runtime"),
        ] {
            let pattern = Pattern::for_paths("--ignore-path", pattern.as_bytes()).unwrap();
            for (paths, expected) in [(other, false), (matching, true)] {
                for path in paths.split_whitespace() {
                    assert_eq!(
                        pattern.matches_path(path.as_bytes()),
                        expected,
                        "{} {path}",
                        pattern.description
                    );
                }
                assert_eq!(pattern.has_matched(), expected);
            }
        }
    }

    #[test]
    fn name_patterns_match_whole_names() {
        let pattern = Pattern::for_names("--ignore-attribute", b"date*d").unwrap();
        assert!(pattern.matches_name(b"date_created") && !pattern.matches_name(b"dated/x"));
        assert!(Pattern::for_names("--ignore-attribute", b"a[1").is_err());
        let matches_latin1 =
            |text| Pattern::for_names("--ignore-attribute", text).unwrap().matches_name(b"T\xb0");
        assert!(matches_latin1(b"T?") && !matches_latin1(b"?") && !matches_latin1(b"[A-Z]"));
    }
}
