//! Processes and a directory that cannot outlive this process.
//!
//! Each has a shell beside it that waits on a pipe which only we hold. The pipe closes when we drop it or die, even
//! by `kill -9`, and the shell then cleans up.

use std::{
    ffi::OsStr,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;

use super::{Error, doing};

/// In a process group of its own, so that Ctrl-C reaches only us, and `kill 0` only the program and its watchdog.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "evenkeel-sandbox"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    command
}

pub struct Process {
    child: Mutex<Child>,
    name: String,
    log: PathBuf,
}

impl Process {
    pub fn spawn(
        program: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        directory: &Path,
    ) -> Result<Self, Error> {
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let log = directory.join(format!("{name}.log"));
        let output = fs::File::create(&log).map_err(doing(format!("create {}", log.display())))?;
        let mut command = shell(r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&- >&2"#);
        if cfg!(target_arch = "aarch64") {
            // Without this, etcd 3.4 refuses to start there, and it is the version that some distributions ship.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let child = command.arg(program).args(arguments).current_dir(directory).stderr(output).spawn();
        Ok(Self { child: Mutex::new(child.map_err(doing(format!("start {name}")))?), name, log })
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.child.lock().try_wait(), Ok(None))
    }

    pub fn failure(&self) -> Error {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        Error::Start { program: self.name.clone(), log: lines[lines.len().saturating_sub(10)..].join("\n") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        self.child.get_mut().wait().ok();
    }
}

pub struct Directory {
    path: PathBuf,
    janitor: Child,
}

impl Directory {
    /// Only its owner can enter it: it holds an administrator's token.
    pub fn new() -> Result<Self, Error> {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix("evenkeel-")
            .permissions(permissions)
            .tempdir()
            .map_err(doing("create a temporary directory"))?;
        // A server that is only just being killed may still add a file.
        let janitor = shell(r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#)
            .arg(directory.path())
            .spawn()
            .map_err(doing("start /bin/sh"))?;
        Ok(Self { path: directory.keep(), janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.janitor.wait().ok();
    }
}
