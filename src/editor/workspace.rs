//! The files that count as RULES, with what the editor has open in the place of what is on disk.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use gen_lsp_types::{self as lsp, Uri};
use walkdir::WalkDir;

use super::buffer::{self, Buffer};
use crate::{
    definition::{self, Document, Files, Location, Snapshot, kustomize},
    program::pulled,
    typing::{DefaultBrake, Project, Schemas},
};

/// A workspace may be a whole home directory.
const MAX_ENTRIES: usize = 50_000;
const NEVER_RULES: [&str; 2] = ["node_modules", "target"];

type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
pub struct Workspace {
    pub roots: Vec<PathBuf>,
    /// With this, only the files right in a root count, and none in these other roots. So no file is in two workspaces.
    pub apart_from: Option<Vec<PathBuf>>,
    pub brake: DefaultBrake,
    pub schemas: Schemas,
    buffers: BTreeMap<String, Buffer>,
    /// Of every file that has been looked at, also those that hold no object.
    stamps: HashMap<String, Stamp>,
    /// By the real path of each file.
    names: HashMap<PathBuf, PathBuf>,
    snapshot: Snapshot,
}

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).and_then(|found| Ok((found.modified()?, found.len()))).ok()
}

/// A file that is not saved yet has that of its directory.
pub fn real_path(path: &Path) -> PathBuf {
    let of_unsaved = || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    fs::canonicalize(path).ok().or_else(of_unsaved).unwrap_or_else(|| path.to_owned())
}

/// Lock files and data are not worth parsing.
fn may_hold_objects(buffer: &Buffer) -> bool {
    ["apiVersion", "kind", "/spec/"].iter().any(|word| buffer.text().contains(word))
        || buffer.name().contains("kustomization")
}

impl Workspace {
    fn depth(&self) -> usize {
        if self.apart_from.is_some() { 1 } else { usize::MAX }
    }

    /// Reads what has changed on disk, and tells whether anything has.
    pub fn scan(&mut self) -> bool {
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || definition::is_wanted(entry.path()) && !NEVER_RULES.iter().any(|name| entry.file_name() == *name)
        };
        let walks = self
            .roots
            .iter()
            .map(|root| WalkDir::new(root).max_depth(self.depth()).follow_links(true).sort_by_file_name());
        let entries = walks.flat_map(|walk| walk.into_iter().filter_entry(is_wanted).flatten().take(MAX_ENTRIES));
        let (directories, files): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.file_type().is_dir());
        let above = self.roots.iter().flat_map(|root| root.ancestors());
        let homes = directories.iter().map(|entry| entry.path()).chain(above);
        let indexes = homes.map(|home| home.join(pulled::DIRECTORY).join(pulled::INDEX)).filter(|index| index.exists());
        let others: Vec<_> = self.apart_from.iter().flatten().map(|root| real_path(root)).collect();
        self.names.clear();
        let files = files.into_iter().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        let files = files.filter(|path| {
            let real = real_path(path);
            !others.iter().any(|root| real.starts_with(root))
                && self.names.entry(real).or_insert_with(|| path.clone()) == path
        });
        let stamps: HashMap<_, _> = files.chain(indexes).map(|it| (it.display().to_string(), stamp(&it))).collect();
        if stamps == self.stamps {
            return self.refresh();
        }
        self.buffers.retain(|name, buffer| buffer.version.is_some() || stamps.get(name) == self.stamps.get(name));
        for (name, _) in stamps.iter().filter(|(name, stamp)| self.stamps.get(*name) != Some(stamp)) {
            let buffer = Buffer::on_disk(name.clone(), fs::File::open(name));
            if may_hold_objects(&buffer) && !name.contains(pulled::DIRECTORY) {
                self.buffers.entry(name.clone()).or_insert(buffer);
            }
        }
        let pulled = |all: &HashMap<String, Stamp>| -> BTreeMap<_, _> {
            all.clone().into_iter().filter(|(name, _)| name.contains(pulled::DIRECTORY)).collect()
        };
        if pulled(&stamps) != pulled(&self.stamps) {
            self.schemas = Schemas::default();
        }
        self.stamps = stamps;
        self.refresh();
        true
    }

    /// Reads the texts that definitions name, and tells whether the snapshot differs from the last.
    fn refresh(&mut self) -> bool {
        let mut sources: Vec<_> = self.buffers.values().map(|buffer| buffer.reading.clone()).collect();
        sources.sort_by(|one, other| Path::new(&one.source.name).cmp(Path::new(&other.source.name)));
        let snapshot = self.snapshot.with_sources(sources, &self.roots);
        std::mem::replace(&mut self.snapshot, snapshot) != self.snapshot
    }

    /// The name of a file's source, if it is among the roots. Links give one file several paths, but it has one name.
    pub fn name_of(&self, uri: &Uri) -> Option<String> {
        if let Some(open) = self.buffers.values().find(|buffer| buffer.uri == *uri) {
            return Some(open.name().to_owned());
        }
        let (path, real) = buffer::path_of(uri).map(|path| (path.clone(), real_path(&path)))?;
        let in_root = |root: &PathBuf| {
            let rest = real.strip_prefix(real_path(root)).or_else(|_| path.strip_prefix(root)).ok()?;
            (rest.components().count() <= self.depth()).then(|| root.join(rest).components().collect::<PathBuf>())
        };
        let known = self.names.get(&real).cloned();
        known.or_else(|| self.roots.iter().find_map(in_root)).map(|path| path.display().to_string())
    }

    /// Gives the name of its source.
    pub fn put(&mut self, uri: Uri, version: i32, text: &str) -> String {
        let name = self.name_of(&uri).unwrap_or_else(|| buffer::name_of(&uri));
        self.buffers.insert(name.clone(), Buffer::open(name.clone(), uri, version, text));
        self.refresh();
        name
    }

    pub fn close(&mut self, name: &str) {
        self.buffers.remove(name);
        self.stamps.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<&Buffer> {
        self.buffers.get(name)
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.values()
    }

    /// All documents as far as they can be made out, but those of some files as `instead` gives them.
    pub fn files_with(&self, mut instead: impl FnMut(&Buffer) -> Option<Files>) -> Files {
        let mut files = self.snapshot.parse_with(|reading| match self.get(&reading.source.name) {
            Some(buffer) => instead(buffer).unwrap_or_else(|| buffer.mended().clone()),
            None => Files::default(),
        });
        // A patch looks like a definition until this has set it aside.
        kustomize::review(&mut files);
        files
    }

    pub fn files(&self) -> Files {
        self.files_with(|_| None)
    }

    pub fn project<'a>(&'a self, files: &'a Files) -> Project<'a> {
        Project::new(files, &self.schemas)
    }

    pub fn location(&self, at: &Location) -> Option<lsp::Location> {
        let buffer = self.get(&at.source.name)?;
        Some(lsp::Location { uri: buffer.uri.clone(), range: buffer.range(&at.span) })
    }
}

pub fn documents_of<'a>(files: &'a Files, buffer: &Buffer) -> impl Iterator<Item = &'a Document> + use<'a> {
    let name = buffer.name().to_owned();
    files.documents.iter().filter(move |document| document.source.name == name)
}
