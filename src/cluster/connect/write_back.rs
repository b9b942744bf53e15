//! Stores renewed tokens in the kubeconfig that the old ones came from, and leaves the rest of its text as it is.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

pub struct Replacement<'a> {
    pub key: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

impl Replacement<'_> {
    fn apply(&self, text: &str) -> String {
        let value = format!(r#"({}["']?\s*:\s*(?:[>|]-\s+)?["']?){}(["',}}\s]|$)"#, self.key, regex::escape(self.old));
        // Any other character might need quotes or escapes.
        let is_plain = self.new.chars().all(|c| c.is_ascii_alphanumeric() || "-._~+/=*!".contains(c))
            && self.new.starts_with(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c));
        match regex::Regex::new(&value) {
            Ok(value) if is_plain && !self.old.is_empty() => {
                value.replace_all(text, format!("${{1}}{}${{2}}", self.new)).into_owned()
            }
            _ => text.to_owned(),
        }
    }
}

pub fn store(files: &[PathBuf], replacements: &[Replacement<'_>]) -> io::Result<()> {
    let renewed = |text: &str| replacements.iter().fold(text.to_owned(), |text, one| one.apply(&text));
    let holds_them = |path: &&PathBuf| fs::read_to_string(path).is_ok_and(|text| renewed(&text) != text);
    let path = files.iter().find(holds_them).ok_or_else(|| io::Error::other("their place was not found"))?;
    let path = fs::canonicalize(path)?;
    // kubectl takes this file as a lock. It becomes the kubeconfig in one step, so no reader finds half of that.
    let lock = path.with_added_extension("lock");
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&lock)?;
    let mut replace = || {
        let before = fs::metadata(&path)?;
        if before.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        file.write_all(renewed(&fs::read_to_string(&path)?).as_bytes())?;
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

    #[test]
    fn only_the_whole_value_of_the_key_is_replaced() {
        let replaced = |text, new| Replacement { key: "refresh-token", old: "a.b", new }.apply(text);
        for (before, after) in [
            ("name: a.b\nrefresh-token: a.b # mine\n", "name: a.b\nrefresh-token: c # mine\n"),
            (r#"{"refresh-token":"a.b","name":"a.b"}"#, r#"{"refresh-token":"c","name":"a.b"}"#),
            ("refresh-token: >-\n  a.b", "refresh-token: >-\n  c"),
            ("refresh-token: a.bc\nrefresh-token: axb\n", "refresh-token: a.bc\nrefresh-token: axb\n"),
        ] {
            assert_eq!(replaced(before, "c"), after);
        }
        assert_eq!(replaced("refresh-token: a.b", "c\nexec: d"), "refresh-token: a.b");
    }
}
