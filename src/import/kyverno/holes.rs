//! Kyverno's strings, in which `{{ }}` holds JMESPath and may stand inside another `{{ }}`.
//!
//! Kyverno replaces the innermost first. Here each is replaced by a marker, which stands for its translation.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    import::{
        expr::{Expr, TEXT},
        report::Refusal,
    },
    model::Shape,
};

/// From Unicode's private use area. JMESPath takes it only in quotes, so a marker cannot be read as a name.
const MARK: char = '\u{e000}';
/// Stands in for a `{{` that a backslash has escaped.
const ESCAPED: &str = "\u{e001}";

static INNERMOST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{((?:\{[^{}]*\}|[^{}])*)\}\}").expect("the pattern is valid"));
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\\?)(\$\(.[^ )]*\))").expect("the pattern is valid"));

#[derive(Default)]
pub struct Holes(Vec<Expr>);

impl Holes {
    /// Gives the text with markers.
    pub fn cut(
        &mut self,
        text: &str,
        translate: impl Fn(&str, &Self) -> Result<Expr, Refusal>,
    ) -> Result<String, Refusal> {
        if text.contains(MARK) || text.contains(ESCAPED) {
            return Err("the characters U+E000 and U+E001 cannot be imported".into());
        }
        if let Some(found) = REFERENCE.captures_iter(text).find(|found| found[1].is_empty()) {
            return Err(format!(
                "Kyverno reads `{}` as a reference into the policy, which has no equivalent",
                &found[2]
            ));
        }
        let mut text = REFERENCE.replace_all(text, "$2").replace(r"\{{", ESCAPED);
        while INNERMOST.is_match(&text) {
            let (mut next, mut end) = (String::new(), 0);
            for found in INNERMOST.captures_iter(&text) {
                // A leading `-` only keeps Kyverno from looking for variables in the result.
                self.0.push(translate(found[1].trim_start_matches('-').trim(), self)?);
                next += &format!("{}{MARK}{}{MARK}", &text[end..found.get_match().start()], self.0.len() - 1);
                end = found.get_match().end();
            }
            text = next + &text[end..];
        }
        Ok(text)
    }

    fn parts(&self, text: &str) -> Vec<Expr> {
        let part = |(index, piece): (usize, &str)| match piece.parse::<usize>() {
            Ok(hole)
                if index % 2 == 1
                    && let Some(value) = self.0.get(hole) =>
            {
                value.clone()
            }
            _ => (&*piece.replace(ESCAPED, "{{")).into(),
        };
        text.split(MARK).enumerate().map(part).collect()
    }

    /// A text that is one marker has the type of what that stands for.
    pub fn fill(&self, text: &str) -> Expr {
        match &self.parts(text)[..] {
            [before, only, after] if before.as_str() == Some("") && after.as_str() == Some("") => only.clone(),
            _ => self.fill_as_text(text),
        }
    }

    pub fn fill_as_text(&self, text: &str) -> Expr {
        // What is not known to be a list or a map goes in as it is, and fails there if it is one.
        let is_composite = |part: &Expr| part.is_list() || part.is_map() || matches!(*part.shape, Shape::Either(_));
        Expr::text(self.parts(text).into_iter().map(|part| if is_composite(&part) { as_text(&part) } else { part }))
    }

    pub fn are_in(text: &str) -> bool {
        text.contains(MARK)
    }
}

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Expr) -> Expr {
    let json = value.filter("tojson", [], TEXT);
    let text = match *value.shape {
        Shape::Text(_) | Shape::Bytes => value.clone(),
        Shape::Integer | Shape::Number | Shape::Boolean | Shape::Scalar | Shape::Quantity => value.clone().into_text(),
        Shape::List(_) | Shape::Record { .. } => json,
        Shape::Any | Shape::Either(_) => value.test("string").choose(value.clone(), json),
    };
    text.shaped(TEXT)
}
