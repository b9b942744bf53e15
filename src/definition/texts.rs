//! Reads the files that definitions name under `files`, and none that lies outside RULES.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Component, Path, PathBuf},
};

const MAX_TEXT_BYTES: usize = 1 << 20;
/// Of all that the definitions of one file name. They are read again at each look for edits.
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// What the definitions of one file name: by the path as it is written, the text or why there is none.
pub type Texts = BTreeMap<String, Result<String, String>>;

/// The directories that RULES span. A file counts as the directory that it is in.
pub struct Bounds(Vec<PathBuf>);

impl Bounds {
    pub fn of(rules: &[PathBuf]) -> Self {
        let directories = rules.iter().filter_map(|path| match fs::metadata(path).ok()? {
            found if found.is_dir() => fs::canonicalize(path).ok(),
            // A pipe is in no directory that its author meant.
            found => fs::canonicalize(directory_of(path)).ok().filter(|_| found.is_file()),
        });
        Self(directories.collect())
    }

    /// Where a path that is written in the file `from` really leads.
    pub fn resolve(&self, from: &Path, path: &str) -> Result<PathBuf, String> {
        if Path::new(path).is_absolute() {
            return Err("a path must be relative to the definition's file".into());
        }
        let from = Some(from).filter(|from| from.is_file()).ok_or("the definition does not come from a file")?;
        let real = |path: &Path| fs::canonicalize(path).map_err(|error| format!("cannot read it: {error}"));
        let (home, found) = (real(directory_of(from))?, real(&directory_of(from).join(path))?);
        if !self.0.iter().any(|directory| found.starts_with(directory)) {
            return Err("it lies outside RULES".into());
        }
        // `.git` and its like hold credentials. A mounted ConfigMap keeps its files under two dots and a date.
        let shared = home.components().zip(found.components()).take_while(|(one, other)| one == other).count();
        let is_hidden = |part: Component<'_>| match part.as_os_str().as_encoded_bytes() {
            [b'.', b'.', b'0'..=b'9', ..] => false,
            name => name.starts_with(b"."),
        };
        if found.components().skip(shared).any(is_hidden) {
            return Err("RULES do not include hidden files and directories".into());
        }
        if found.is_file() { Ok(found) } else { Err("it is not a regular file".into()) }
    }
}

fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Byte for byte. `total` counts what has been read for one file of definitions.
pub fn read(path: &Path, total: &mut usize) -> Result<String, String> {
    if *total > MAX_TOTAL_BYTES {
        return Err(format!("the files before it exceed the limit of {} MiB", MAX_TOTAL_BYTES >> 20));
    }
    let mut bytes = vec![];
    let read = fs::File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes));
    *total += read.map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "it is binary, or not UTF-8; keep such a file as base64".into())
}
