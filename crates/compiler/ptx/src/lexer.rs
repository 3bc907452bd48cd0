//! Splits text into tokens.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An identifier or an opcode.
    Word,
    /// A directive, a modifier or a component. Its text leaves out the dot.
    Dotted,
    Number,
    /// With its quotes.
    String,
    Punctuation(u8),
    /// A string or a comment that never ends, or a character that PTX does not use.
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub end: usize,
}

/// The first token at or after `position`.
pub(crate) fn token_at(text: &str, position: usize) -> Token<'_> {
    let bytes = text.as_bytes();
    let start = skip_blank(bytes, position);
    let (kind, end) = match bytes[start..] {
        [] => (Kind::End, start),
        [b'0'..=b'9', ..] => (Kind::Number, number_end(bytes, start)),
        [b'.', next, ..] if is_word(next) => {
            let end = dotted_end(bytes, start + 1);
            return Token { kind: Kind::Dotted, text: &text[start + 1..end], start, end };
        }
        [b'%', next, ..] if is_word(next) => (Kind::Word, word_end(bytes, start + 1)),
        [first, ..] if is_word(first) => (Kind::Word, word_end(bytes, start)),
        [b'"', ..] => string_end(bytes, start).map_or((Kind::Invalid, start + 1), |end| (Kind::String, end)),
        [b'/', b'*', ..] => (Kind::Invalid, start + 2),
        [first, ..] if first.is_ascii_punctuation() => (Kind::Punctuation(first), start + 1),
        _ => (Kind::Invalid, text.ceil_char_boundary(start + 1)),
    };
    Token { kind, text: &text[start..end], start, end }
}

/// The position after the brace that closes the one at `open`. This makes no tokens, since most of a large module
/// is function bodies that nobody will ask for.
pub(crate) fn block_end(text: &str, open: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut position = open + 1;
    let mut depth = 1usize;
    while depth > 0 {
        position += bytes[position..].iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"'))?;
        position = match bytes[position..] {
            [b'"', ..] => string_end(bytes, position)?,
            [b'/', b'/' | b'*', ..] => comment_end(bytes, position)?,
            _ => {
                depth = depth + usize::from(bytes[position] == b'{') - usize::from(bytes[position] == b'}');
                position + 1
            }
        };
    }
    Some(position)
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn skip_blank(bytes: &[u8], mut position: usize) -> usize {
    loop {
        position = match bytes[position..] {
            [b' ' | b'\t'..=b'\r', ..] => position + 1,
            [b'/', b'/' | b'*', ..] => match comment_end(bytes, position) {
                Some(end) => end,
                None => return position,
            },
            // A byte order mark.
            [0xef, 0xbb, 0xbf, ..] => position + 3,
            // Old compilers wrote debug information on lines of this kind.
            [b'@', b'@', ..] => line_end(bytes, position),
            _ => return position,
        };
    }
}

fn line_end(bytes: &[u8], start: usize) -> usize {
    bytes[start..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |length| start + length)
}

fn comment_end(bytes: &[u8], start: usize) -> Option<usize> {
    match bytes[start + 1] {
        b'/' => Some(line_end(bytes, start)),
        _ => bytes[start + 2..].windows(2).position(|pair| pair == b"*/").map(|length| start + length + 4),
    }
}

fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut position = start + 1;
    loop {
        position += match bytes.get(position)? {
            b'"' => return Some(position + 1),
            b'\n' => return None,
            b'\\' => 2,
            _ => 1,
        };
    }
}

fn word_end(bytes: &[u8], mut position: usize) -> usize {
    while position < bytes.len() && is_word(bytes[position]) {
        position += 1;
    }
    position
}

fn dotted_end(bytes: &[u8], start: usize) -> usize {
    let mut end = word_end(bytes, start);
    while bytes[end..].starts_with(b"::") {
        end = word_end(bytes, end + 2);
    }
    end
}

fn number_end(bytes: &[u8], start: usize) -> usize {
    let mut end = word_end(bytes, start);
    if matches!(bytes[start..], [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..]) {
        return end;
    }
    if bytes.get(end) == Some(&b'.') {
        end = word_end(bytes, end + 1);
    }
    match bytes[end - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => word_end(bytes, end + 1),
        _ => end,
    }
}
