//! Kyverno's patterns, in which `*` is any text and `?` any character.

use crate::{import::expr::Expr, model::Shape};

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}

pub fn matches(text: &Expr, pattern: &str) -> Expr {
    let is_plain = |rest: &&str| !is_pattern(rest);
    match pattern {
        "*" => true.into(),
        "?*" | "*?" => text.compare("!=", "".into()),
        _ if !is_pattern(pattern) => text.compare("==", pattern.into()),
        _ if let Some(start) = pattern.strip_suffix('*').filter(is_plain) => {
            text.method("startswith", [start.into()], Shape::Boolean)
        }
        _ if let Some(end) = pattern.strip_prefix('*').filter(is_plain) => {
            text.method("endswith", [end.into()], Shape::Boolean)
        }
        _ => {
            let piece = |c: char| match c {
                '*' => ".*".to_owned(),
                '?' => ".".to_owned(),
                '-' => c.to_string(),
                _ => regex::escape(&c.to_string()),
            };
            let regex = format!("(?s)^{}$", pattern.chars().map(piece).collect::<String>());
            Expr::call("regex_match", [text.clone(), (&*regex).into()], Shape::Boolean)
        }
    }
}

pub fn matches_any(text: &Expr, patterns: &[&str]) -> Expr {
    let (mut wild, plain): (Vec<&str>, Vec<&str>) = patterns.iter().partition(|pattern| is_pattern(pattern));
    let listed = if plain.len() > 1 {
        text.compare("in", Expr::list(plain.into_iter().map(Expr::from)))
    } else {
        wild.splice(..0, plain);
        false.into()
    };
    Expr::any([listed].into_iter().chain(wild.into_iter().map(|pattern| matches(text, pattern))))
}
