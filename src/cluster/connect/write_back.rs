//! Stores renewed tokens in the kubeconfig that the old ones came from, and leaves the rest of its text as it is.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use regex::{Captures, Regex};

pub struct Replacement<'a> {
    pub key: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

impl Replacement<'_> {
    /// Gives nothing if the old value is not there. The new one is a JSON string, which YAML reads too.
    fn apply(&self, text: &str) -> Option<String> {
        const QUOTED: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'"#;
        // A long value may be folded at its spaces.
        let bare = regex::escape(self.old).replace(' ', r"\s+");
        let entry = format!(r#"(?s)({}["']?\s*:\s*)(?:({QUOTED})|(?:[>|]-\s+)?{bare}([,}}\s]|$))"#, self.key);
        let is_old = |quoted: &str| {
            let value: Option<String> =
                serde_json::from_str(quoted).ok().or_else(|| serde_saphyr::from_str(quoted).ok());
            value.as_deref() == Some(self.old)
        };
        let renewed = Regex::new(&entry).ok()?.replace_all(text, |found: &Captures<'_>| match found.get(2) {
            Some(quoted) if !is_old(quoted.as_str()) => found[0].to_owned(),
            _ => format!("{}{}{}", &found[1], serde_json::json!(self.new), found.get(3).map_or("", |end| end.as_str())),
        });
        (renewed != text).then(|| renewed.into_owned())
    }
}

/// Makes all of the replacements, or none. A token that the kubeconfig does not have is not added.
pub fn store(files: &[PathBuf], replacements: &[Replacement<'_>]) -> io::Result<()> {
    let needed: Vec<_> = replacements.iter().filter(|one| !one.old.is_empty() && one.old != one.new).collect();
    if needed.is_empty() {
        return Ok(());
    }
    let not_found = || io::Error::other("their place was not found");
    let renewed = |text: String| needed.iter().try_fold(text, |text, one| one.apply(&text)).ok_or_else(not_found);
    let holds_them = |path: &&PathBuf| fs::read_to_string(path).and_then(renewed).is_ok();
    let path = files.iter().find(holds_them).ok_or_else(not_found)?;
    let path = fs::canonicalize(path)?;
    // kubectl takes this file as a lock. It becomes the kubeconfig in one step, so no reader finds half of that.
    let lock = path.with_added_extension("lock");
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&lock)?;
    let mut replace = || {
        let before = fs::metadata(&path)?;
        if before.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        file.write_all(renewed(fs::read_to_string(&path)?)?.as_bytes())?;
        file.set_permissions(before.permissions())?;
        // Under sudo, the file must stay its owner's.
        std::os::unix::fs::fchown(&file, Some(std::os::unix::fs::MetadataExt::uid(&before)), None)?;
        file.sync_all()?;
        fs::rename(&lock, &path)
    };
    replace().inspect_err(|_| _ = fs::remove_file(&lock))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(text: &str, old: &str, new: &str) -> Option<String> {
        Replacement { key: "refresh-token", old, new }.apply(text)
    }

    #[test]
    fn only_the_whole_value_of_the_key_is_replaced() {
        for (before, after) in [
            ("name: a.b\nrefresh-token: a.b # mine\n", Some("name: a.b\nrefresh-token: \"c\" # mine\n")),
            (r#"{"refresh-token":"a\u002eb","name":"a.b"}"#, Some(r#"{"refresh-token":"c","name":"a.b"}"#)),
            ("{refresh-token: 'a.b'}", Some(r#"{refresh-token: "c"}"#)),
            ("refresh-token: >-\n  a.b", Some(r#"refresh-token: "c""#)),
            ("refresh-token: a.bc\nrefresh-token: axb\nrefresh-token: 'a.b c'", None),
        ] {
            assert_eq!(replaced(before, "a.b", "c").as_deref(), after);
        }
    }

    #[test]
    fn any_token_reads_back_and_can_be_replaced_in_turn() {
        let (mut text, mut old) = ("refresh-token: a\n  b\n".to_owned(), "a b");
        for new in ["rt:1", "c\nexec: d", "$1 #x", r#"'"\"#, "null", "007", "*a", "é,}", "last"] {
            (text, old) = (replaced(&text, old, new).unwrap(), new);
            let read: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
            assert_eq!(read, serde_json::json!({"refresh-token": new}));
        }
    }

    #[test]
    fn no_token_is_stored_without_the_other() {
        let directory = tempfile::tempdir().unwrap();
        let (files, text) = ([directory.path().join("config")], "id-token: a\nrefresh-token: *shared\n");
        fs::write(&files[0], text).unwrap();
        let both = ["id-token", "refresh-token"].map(|key| Replacement { key, old: "a", new: "b" });
        assert!(store(&files, &both).is_err());
        assert_eq!(fs::read_to_string(&files[0]).unwrap(), text);
    }
}
