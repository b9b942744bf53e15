//! One set of RULES with its diagnostics. A file from outside the editor's roots gets one for its own directory.

use std::path::PathBuf;

use gen_lsp_types::Uri;

use super::{buffer::Buffer, diagnostics::Board, workspace::Workspace};

#[derive(Default)]
pub struct Session {
    pub workspace: Workspace,
    pub board: Board,
    /// For files from outside. It is read only once one of them turns out to be ours.
    pub directory: Option<PathBuf>,
}

impl Session {
    pub fn buffer(&self, uri: &Uri) -> Option<&Buffer> {
        self.workspace.get(&self.workspace.name_of(uri)?)
    }

    pub fn has_open_files(&self) -> bool {
        self.workspace.buffers().any(|buffer| buffer.version.is_some())
    }

    pub fn scan(&mut self) {
        if self.workspace.scan() {
            self.board.affect_all(&self.workspace);
        }
    }

    pub fn edit(&mut self, uri: Uri, version: i32, text: &str) {
        // What depends on its new text is worked out when that is checked.
        if let Some(name) = self.workspace.name_of(&uri).filter(|name| !self.board.edited.contains(name)) {
            self.board.affect_users_of(&self.workspace, &name);
        }
        let name = self.workspace.put(uri, version, text);
        if self.workspace.roots.is_empty() && self.workspace.get(&name).is_some_and(|it| it.names_our_format) {
            self.workspace.roots.extend(self.directory.clone());
            self.scan();
        }
        self.board.edited.insert(name);
    }

    pub fn close(&mut self, uri: &Uri) {
        let Some(name) = self.workspace.name_of(uri) else { return };
        self.board.affect_users_of(&self.workspace, &name);
        self.workspace.close(&name);
        if self.directory.is_some() && !self.has_open_files() {
            self.workspace.roots.clear();
        }
        self.board.affected.insert(name);
        self.scan();
    }
}
