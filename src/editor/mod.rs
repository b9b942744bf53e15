//! The language server. Each feature is a function of the workspace and a place, and only `server` speaks to the editor.

mod arguments;
mod buffer;
mod completion;
mod cursor;
mod diagnostics;
mod fixes;
mod highlight;
mod hover;
mod mend;
mod navigation;
mod outline;
mod preview;
mod rename;
mod server;
mod session;
mod transport;
mod workspace;

#[cfg(test)]
mod tests;

pub use transport::serve;
