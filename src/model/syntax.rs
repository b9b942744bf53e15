//! Which texts can be names.

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// An RFC 1123 subdomain, as most object names are.
pub fn is_subdomain(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// An RFC 1035 label, as the plural and the versions of a CRD are.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && text.starts_with(|c: char| c.is_ascii_lowercase()) && !text.contains('.') && is_subdomain(text)
}

/// The rule that the names of all kinds share.
pub fn is_object_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%']) && !text.contains(char::is_control)
}
