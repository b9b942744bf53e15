use std::{collections::HashSet, fmt, sync::Arc};

use jsonpath_rust::parser::{
    model::{JpQuery, Segment, Selector},
    parse_json_path,
};
use serde_json::Value;

use super::{Fault, Run, convert::MAP_BYTES, price::SLOT_BYTES, search::Search};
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

    fn search<'a>(&self, root: &'a Value, run: &Run) -> Result<Vec<&'a Value>, Fault> {
        Search { root, run }.follow(root, &self.query.segments)
    }

    /// The matches, with a copy of each paid for.
    pub(super) fn select_in_expression<'a>(&self, root: &'a Value, run: &Run) -> Result<Vec<&'a Value>, Fault> {
        let found = self.search(root, run)?;
        found.iter().try_for_each(|node| charge_copy(node, run)).map(|()| found)
    }

    pub fn select<'a>(&self, root: &'a Value, run: &Run) -> Result<Vec<&'a Value>, Fault> {
        self.on_its_own(run, || self.select_in_expression(root, run))
    }

    /// Where the matches are.
    pub fn locate(&self, root: &Value, run: &Run) -> Result<Vec<FieldPath>, Fault> {
        self.on_its_own(run, || {
            let wanted = self.search(root, run)?.into_iter().map(std::ptr::from_ref).collect();
            let mut walk = Walk { wanted, at: FieldPath::default(), found: vec![], run };
            walk.visit(root, 0).map(|()| walk.found)
        })
    }

    /// Outside an expression, a path has the limits of one.
    fn on_its_own<T>(&self, run: &Run, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        let _scratch = run.scratch();
        run.as_one_expression(work).map_err(|fault| Fault::Invalid(format!("the path `{self}`: {fault}")))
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

    pub fn segments(&self) -> &[Segment] {
        &self.query.segments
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

/// Looks for some nodes of a tree by their addresses.
struct Walk<'a> {
    wanted: HashSet<*const Value>,
    at: FieldPath,
    found: Vec<FieldPath>,
    run: &'a Run,
}

impl Walk<'_> {
    /// A copy of the current path takes `bytes`.
    fn visit(&mut self, node: &Value, bytes: usize) -> Result<(), Fault> {
        if self.wanted.remove(&std::ptr::from_ref(node)) {
            return self.run.hold(bytes).map(|()| self.found.push(self.at.clone()));
        }
        let keys = node.as_object().into_iter().flatten().map(|(key, inner)| (Step::from(key), key.len(), inner));
        let items = crate::model::items(node).iter().enumerate().map(|(index, inner)| (Step::from(index), 0, inner));
        for (step, length, inner) in keys.chain(items) {
            if self.wanted.is_empty() {
                break;
            }
            self.run.steps(1 + length / 64)?;
            self.at.0.push(step);
            self.visit(inner, bytes + SLOT_BYTES + length)?;
            self.at.0.pop();
        }
        Ok(())
    }
}

/// Matches may hold a large part of the whole many times over.
fn charge_copy(json: &Value, run: &Run) -> Result<(), Fault> {
    run.charge(1)?;
    match json {
        Value::Array(list) => list.iter().try_for_each(|item| charge_copy(item, run))?,
        Value::Object(map) => {
            run.hold(MAP_BYTES)?;
            map.iter().try_for_each(|(key, value)| run.hold(key.len()).and_then(|()| charge_copy(value, run)))?;
        }
        _ => {}
    }
    run.hold(SLOT_BYTES + json.as_str().map_or(0, str::len))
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
