use std::{collections::HashSet, fmt, sync::Arc};

use jsonpath_rust::parser::{
    model::{JpQuery, Segment, Selector},
    parse_json_path,
};
use serde_json::Value;

use super::{Fault, Run, search::Search};
use crate::model::{FieldPath, Step};

const MAX_LENGTH: usize = 1000;
/// The parser takes exponential time over unclosed calls.
const MAX_NESTING: usize = 4;

/// An RFC 9535 JSONPath. `.spec.x`, `spec.x` and `{.spec.x}` mean `$.spec.x`.
#[derive(Clone, Debug)]
pub struct JsonPath {
    text: String,
    query: Arc<JpQuery>,
}

#[derive(Debug)]
pub struct PathError {
    pub message: String,
    pub hint: &'static str,
}

impl JsonPath {
    pub fn parse(written: &str) -> Result<Self, PathError> {
        let bare = written.trim();
        let bare = bare.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(bare).trim();
        let text = match bare.chars().next() {
            Some('$') => bare.to_owned(),
            Some('.' | '[') => format!("${bare}"),
            _ => format!("$.{bare}"),
        };
        check_cost(&text)?;
        let query =
            parse_json_path(&text).map_err(|_| PathError { message: "invalid JSONPath".into(), hint: hint(bare) })?;
        Ok(Self { text, query: Arc::new(query) })
    }

    /// The steps that parsing takes at worst.
    pub(super) fn price(written: &str) -> usize {
        let calls = written.bytes().take(2 * MAX_LENGTH).filter(|byte| b"[(".contains(byte)).count();
        20 + written.len() / 16 + 4 * written.len().min(MAX_LENGTH) * 3usize.pow(calls.min(MAX_NESTING) as u32) / 3
    }

    pub fn search<'a>(&self, root: &'a Value, run: &Run) -> Result<Vec<&'a Value>, Fault> {
        Search { root, run }.follow(root, &self.query.segments)
    }

    pub fn select<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.search(root, &Run::with_limit(jiff::Timestamp::UNIX_EPOCH, u64::MAX)).unwrap_or_default()
    }

    /// Where the matches are.
    pub fn locate(&self, root: &Value) -> Vec<FieldPath> {
        fn search(node: &Value, wanted: &HashSet<*const Value>, at: &mut FieldPath, found: &mut Vec<FieldPath>) {
            if wanted.contains(&std::ptr::from_ref(node)) {
                return found.push(at.clone());
            }
            let keys = node.as_object().into_iter().flatten().map(|(key, inner)| (Step::from(key), inner));
            let items = crate::model::items(node).iter().enumerate().map(|(index, inner)| (Step::from(index), inner));
            for (step, inner) in keys.chain(items) {
                at.0.push(step);
                search(inner, wanted, at, found);
                at.0.pop();
            }
        }
        let (wanted, mut found): (HashSet<_>, _) =
            (self.select(root).into_iter().map(std::ptr::from_ref).collect(), vec![]);
        if !wanted.is_empty() {
            search(root, &wanted, &mut FieldPath::default(), &mut found);
        }
        found
    }

    /// The leading steps, with `None` for one that may match several keys or items. It ends at a `..`.
    pub fn outline(&self) -> Vec<Option<Step>> {
        let step = |segment: &Segment| match segment {
            Segment::Descendant(_) => None,
            Segment::Selector(Selector::Name(name)) => Some(Some(Step::from(name.trim_matches(['\'', '"'])))),
            Segment::Selector(Selector::Index(_) | Selector::Slice(..)) => Some(Some(Step::Index(0))),
            _ => Some(None),
        };
        self.query.segments.iter().map_while(step).collect()
    }

    pub fn is_root(&self) -> bool {
        self.query.segments.is_empty()
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn check_cost(text: &str) -> Result<(), PathError> {
    let refuse = |message: String| Err(PathError { message, hint: "split it into simpler paths" });
    if text.len() > MAX_LENGTH {
        return refuse(format!("the JSONPath is longer than the limit of {MAX_LENGTH} bytes"));
    }
    let (mut unquoted, mut quote, mut escaped) = (String::new(), None, false);
    for c in text.chars() {
        match quote {
            None if c == '\'' || c == '"' => quote = Some(c),
            None => unquoted.push(c),
            Some(open) if c == open && !escaped => quote = None,
            Some(_) => {}
        }
        escaped = c == '\\' && !escaped;
    }
    let mut depth = 0usize;
    for c in unquoted.chars() {
        depth = (depth + usize::from("[(".contains(c))).saturating_sub(usize::from("])".contains(c)));
        if depth > MAX_NESTING {
            return refuse(format!("the JSONPath is nested more than {MAX_NESTING} levels deep"));
        }
    }
    // Each `..` and each union multiplies the matches.
    if unquoted.matches("..").count() > 1 || unquoted.matches(',').count() > 16 {
        return refuse("a JSONPath may have one `..` and 16 commas".into());
    }
    Ok(())
}

fn hint(text: &str) -> &'static str {
    if text.starts_with('/') {
        "this is a JSON pointer; write `$.spec.replicas`"
    } else if text.contains("=~") {
        "write `[?match(@.name, 'pattern')]`"
    } else if text.contains(['-', '/', '\\']) {
        "put a key with `-`, `.` or `/` in brackets: `$.metadata.labels['my-key']`"
    } else {
        "paths look like `$.spec.replicas`, `$.webhooks[*].failurePolicy` and `$.env[?@.name=='A'].value`"
    }
}
