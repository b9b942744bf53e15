//! Finds places in a file's text. A file may have a finding in every line, so none of this goes through it again.

use std::{ops::Range, sync::OnceLock};

/// The bytes between two positions that are kept.
const STRIDE: usize = 256;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The line and column at the start of each stride.
    positions: OnceLock<Vec<(usize, usize)>>,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.name == other.name && self.text == other.text
    }
}

impl Eq for Source {}

impl Source {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, positions: OnceLock::new() }
    }

    /// The line and column of a byte, both from 1.
    pub fn position(&self, offset: usize) -> Option<(usize, usize)> {
        let advance = |from, bytes: &[u8]| {
            bytes.iter().fold(from, |(line, column), byte| match byte {
                b'\n' => (line + 1, 1),
                // These continue a character.
                0x80..0xc0 => (line, column),
                _ => (line, column + 1),
            })
        };
        let positions = self.positions.get_or_init(|| {
            let mut positions = vec![(1, 1)];
            for stride in self.text.as_bytes().chunks(STRIDE) {
                positions.push(advance(positions[positions.len() - 1], stride));
            }
            positions
        });
        let before = self.text.get(..offset)?.as_bytes();
        Some(advance(positions[offset / STRIDE], &before[offset - offset % STRIDE..]))
    }
}

/// Quotes, escapes and indentation shift the offsets in a string, but leave its other characters in their order.
pub struct Alignment<'a> {
    written: &'a str,
    decoded: &'a str,
    /// Where those characters are in each text.
    in_written: Vec<usize>,
    in_decoded: Vec<usize>,
}

fn may_shift(c: char) -> bool {
    c.is_whitespace() || c.is_control() || "'\"\\".contains(c)
}

impl<'a> Alignment<'a> {
    pub fn new(written: &'a str, decoded: &'a str) -> Self {
        let has_escapes = written.starts_with('"') && !decoded.starts_with(written.trim_end());
        let (mut rest, mut in_written) = (written.char_indices(), vec![]);
        while let Some((offset, c)) = rest.next() {
            let meant = if has_escapes && c == '\\' { unescape(rest.by_ref().map(|(_, c)| c)) } else { c };
            in_written.extend((!may_shift(meant)).then_some(offset));
        }
        let in_decoded = decoded.char_indices().filter(|(_, c)| !may_shift(*c)).map(|(offset, _)| offset).collect();
        Self { written, decoded, in_written, in_decoded }
    }

    /// Where the first line of a piece of the decoded string is written, or else its first word.
    pub fn find(&self, piece: Range<usize>) -> Option<Range<usize>> {
        let line = self.decoded.get(piece.clone())?.lines().next()?;
        let next = self.in_decoded.partition_point(|offset| *offset < piece.start);
        let next = next.min(self.in_decoded.len().checked_sub(1)?);
        // Counting from the end leaves out the header of a block.
        let anchor = self.in_written.get((self.in_written.len() + next).checked_sub(self.in_decoded.len())?)?;
        let start = (anchor + piece.start).checked_sub(self.in_decoded[next])?;
        let rest = self.written.get(start..)?;
        let found =
            [line, line.split(may_shift).next()?].into_iter().find(|text| !text.is_empty() && rest.starts_with(text));
        found.map(|text| start..start + text.len())
    }
}

/// Takes what follows a backslash. A space stands for every character that may shift.
fn unescape(mut rest: impl Iterator<Item = char>) -> char {
    let digits = match rest.next() {
        Some('/') => return '/',
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        _ => return ' ',
    };
    match u32::from_str_radix(&rest.take(digits).collect::<String>(), 16) {
        // JSON writes some characters as two halves, of which the first counts.
        Ok(0xd800..0xdc00) => char::REPLACEMENT_CHARACTER,
        code => code.ok().and_then(char::from_u32).unwrap_or(' '),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_right_at_every_character() {
        let source = Source::new(String::new(), format!("{}{}", "é€ a\n".repeat(100), "ü".repeat(368)));
        for offset in (0..=source.text.len()).filter(|offset| source.text.is_char_boundary(*offset)) {
            let lines: Vec<_> = source.text[..offset].split('\n').collect();
            assert_eq!(source.position(offset), Some((lines.len(), lines[lines.len() - 1].chars().count() + 1)));
        }
        assert_eq!((source.position(1), source.position(source.text.len() + 1)), (None, None));
    }

    #[test]
    fn a_piece_is_found_however_its_string_is_written() {
        let decoded = "name\n'é' name \"name\"\n";
        for (written, start) in [
            ("| # name\n  name\n  'é' name \"name\"\n", 23),
            ("'name\n\n  ''é'' name \"name\"\n\n'", 16),
            (r#""name\n'\u00e9' name \"n\x61me\"\n""#, 16),
        ] {
            assert_eq!(Alignment::new(written, decoded).find(10..14), Some(start..start + 4), "{written}");
        }
    }
}
