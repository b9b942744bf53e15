//! Bytes as editors and shells save them, as text with `\n` line ends.

/// A file is UTF-8, unless its byte order mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of = |mark: char| text.lines().position(|line| line.contains(mark)).map(|index| index + 1);
    if let Some(line) = line_of(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed).or_else(|| line_of('\0')) {
        return Err(format!("line {line} is not valid {} text; save the file as UTF-8", encoding.name()));
    }
    // Joining files leaves their byte order marks at the start of documents.
    Ok(text.replace("---\n\u{feff}", "---\n").replace("\n\u{feff}---", "\n---"))
}
