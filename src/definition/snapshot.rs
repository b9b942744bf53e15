//! Reads RULES: the files of documents, and the texts that those name.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use super::{
    Source, encoding,
    files::{Files, Role},
    texts::{self, Bounds, Texts},
};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// One file's text, or why it cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub source: Arc<Source>,
    failure: Option<String>,
}

impl Reading {
    pub fn of(name: String, bytes: io::Result<impl Read>) -> Self {
        let bytes = bytes.and_then(read_limited).map_err(|error| format!("cannot read it: {error}"));
        let text = bytes.and_then(|bytes| encoding::decode(&bytes));
        let failure = text.as_ref().err().cloned();
        Self { source: Arc::new(Source::new(name, text.unwrap_or_default())), failure }
    }

    pub fn parse(&self) -> Files {
        Files::of(&self.source, self.failure.as_deref())
    }
}

/// The text of some files at one moment, or why one cannot be read. Equal snapshots hold equal documents.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// In the order in which they were found.
    sources: Vec<Reading>,
    /// By the name of the source that names them.
    texts: BTreeMap<String, Arc<Texts>>,
    /// The sources that are such texts, and so hold no documents.
    only_text: BTreeSet<String>,
}

impl Snapshot {
    /// Reads files, `*.yaml`, `*.yml` and `*.json` under directories, and standard input for `-`.
    pub fn read(paths: &[PathBuf]) -> Self {
        Self::default().read_again(paths)
    }

    /// The same files as they are now. One that is unchanged is not parsed again to find what it names.
    pub fn read_again(&self, paths: &[PathBuf]) -> Self {
        let (mut snapshot, mut visited) = (Self::default(), HashSet::new());
        for path in paths {
            if path == Path::new("-") {
                snapshot.add("<stdin>".into(), Ok(io::stdin()));
            } else {
                snapshot.visit(path, &mut visited);
            }
        }
        snapshot.read_texts(self, &Bounds::of(paths));
        snapshot
    }

    /// As [`Self::read_again`], for files that someone else has read from among these paths.
    pub fn with_sources(&self, sources: Vec<Reading>, paths: &[PathBuf]) -> Self {
        let mut snapshot = Self { sources, ..Self::default() };
        snapshot.read_texts(self, &Bounds::of(paths));
        snapshot
    }

    #[cfg(test)]
    pub fn of_text(name: &str, text: &str) -> Self {
        let mut snapshot = Self::default();
        snapshot.add(name.to_owned(), Ok(text.as_bytes()));
        snapshot
    }

    fn visit(&mut self, root: &Path, visited: &mut HashSet<PathBuf>) {
        // Symbolic links may lead to one file or directory twice.
        let mut is_new = |path: &Path| visited.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let counts = |path: &Path| path == root || is_wanted(path);
        for entry in walk.filter_entry(|entry| counts(entry.path()) && is_new(entry.path())) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => self.add(entry.path().display().to_string(), fs::File::open(entry.path())),
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    // Only a link that loops has no I/O error, and what it leads to is read anyway.
                    if let Some(error) = error.into_io_error().filter(|_| counts(&path)) {
                        self.add(path.display().to_string(), Err::<fs::File, _>(error));
                    }
                }
            }
        }
    }

    fn add(&mut self, name: String, bytes: io::Result<impl Read>) {
        self.sources.push(Reading::of(name, bytes));
    }

    fn read_texts(&mut self, earlier: &Self, bounds: &Bounds) {
        let before: BTreeMap<_, _> = earlier.sources.iter().map(|it| (&it.source.name, &it.source)).collect();
        let named = self.sources.iter().map(|Reading { source, .. }| {
            let known =
                || earlier.texts.get(&source.name).into_iter().flat_map(|texts| texts.keys().cloned()).collect();
            let is_changed = before.get(&source.name) != Some(&source);
            let may_name = source.text.contains("files") || earlier.texts.contains_key(&source.name);
            // While a file is broken, what it has named must not turn into rules.
            (&source.name, (is_changed && may_name).then(|| paths_in(source)).flatten().unwrap_or_else(known))
        });
        let named: Vec<_> = named.filter(|(_, paths)| !paths.is_empty()).collect();
        if named.is_empty() {
            return;
        }
        let naming: HashSet<_> = named.iter().filter_map(|(name, _)| fs::canonicalize(name).ok()).collect();
        let mut taken = HashSet::new();
        for (name, paths) in named {
            let mut total = 0;
            let mut read = |path: &str| match bounds.resolve(Path::new(name), path)? {
                // It cannot be both, and a definition that named itself would be gone.
                found if naming.contains(&found) => Err("it holds a definition with `files` of its own".to_owned()),
                found => {
                    taken.insert(found.clone());
                    texts::read(&found, &mut total)
                }
            };
            let texts = paths.iter().map(|path| (path.clone(), read(path))).collect();
            self.texts.insert(name.clone(), Arc::new(texts));
        }
        let names = self.sources.iter().map(|it| &it.source.name);
        self.only_text =
            names.filter(|name| fs::canonicalize(name).is_ok_and(|it| taken.contains(&it))).cloned().collect();
    }

    pub fn parse(&self) -> Files {
        self.parse_with(Reading::parse)
    }

    pub fn parse_with(&self, parse: impl FnMut(&Reading) -> Files) -> Files {
        let mut files = Files::with_texts(self.texts.clone());
        let with_documents = self.sources.iter().filter(|it| !self.only_text.contains(&it.source.name));
        with_documents.map(parse).for_each(|parsed| files.append(parsed));
        files
    }
}

/// The paths under `files` of the definitions in a source, unless it is empty or cannot be parsed.
fn paths_in(source: &Arc<Source>) -> Option<BTreeSet<String>> {
    let files = Files::of(source, None);
    let named = files.with_role(Role::Reconciler).filter_map(|document| document.value["spec"]["files"].as_object());
    let paths = named.flatten().filter_map(|(_, file)| Some(file["path"].as_str()?.to_owned()));
    (!files.documents.is_empty()).then(|| paths.collect())
}

/// Hidden entries are editors' leftovers, `.git`, and the `..data` copies in a mounted ConfigMap.
pub fn is_wanted(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    !hidden && (path.is_dir() || matches!(extension.as_deref(), Some("yaml" | "yml" | "json")))
}

fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![];
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}
