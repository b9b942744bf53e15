//! Puts a JSONPath into the dialect in which the API server reads a column. That is older and smaller than RFC 9535,
//! and the server accepts any text and then shows nothing.

use std::sync::LazyLock;

use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, Literal, Segment, Selector, SingularQuery, SingularQuerySegment, Test,
};
use regex::Regex;

use crate::{
    model::Shape,
    template::{JsonPath, PathError},
};

/// The paths that the server can follow.
static SERVER: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:\\[^\n]|[^ \t\r\n.,\[\]$@{}\\])+";
    let one = r"(?:\*|-?[0-9]*(?::-?[0-9]*(?::[0-9]*)?)?|'(?:\\[^',\]0-9a-z]|[^ \t\r\n,\[\]$@{}\\'])+')";
    let brackets = format!(r"\[(?:{one}| *{one} *(?:, *{one} *)+)\]");
    let text = r#""(?:\\["\\ntu]|[^"\\\n])*"|'(?:\\['\\ntu]|[^'\\\n])*'"#;
    let field = r#"\.(?:\\[^!<>=)\n]|[^ \t\r\n.,\[\]$@{}\\!<>=()'"&|])+"#;
    let operand = format!(r"(?:@|@?(?:{field}|{brackets})+|{text}|[-+]?[0-9]+(?:\.[0-9]*)?|true|false)");
    let filter = format!(r"\[\?\( *{operand} *(?:(?:[=!<>]=|[<>]) *{operand} *)?\)\]");
    Regex::new(&format!(r"^\.(?:[A-Za-z]+|\*) *(?:(?:\.{{1,3}}{name}|{brackets}|{filter}) *)*$"))
        .expect("the pattern is valid")
});

/// The path as it is written, but for the start that the server insists on.
pub fn verbatim(written: &str) -> String {
    format!(".{}", written.trim_start_matches(['$', '.']))
}

/// A path that the server can follow stays as it is, unless `shape` shows that it would be misread.
pub fn translate(written: &str, shape: &Shape) -> Result<String, PathError> {
    let (verbatim, parsed) = (verbatim(written), JsonPath::parse(written));
    let maps = parsed.as_ref().map(|path| maps_gone_through(path.segments(), shape)).unwrap_or_default();
    if maps.iter().any(|selector| matches!(selector, Selector::Filter(_))) {
        return refuse("the server filters only lists", "name the key, as in `.spec.sizes.main`");
    }
    let is_misread =
        |path: &JsonPath| !maps.is_empty() && verbatim.contains("[*]") || is_misread(path.segments(), shape);
    if SERVER.is_match(&verbatim) && !parsed.as_ref().is_ok_and(is_misread) {
        return Ok(verbatim);
    }
    let path: String = parsed?.segments().iter().map(segment).collect::<Result<_, _>>()?;
    if path.starts_with('.') { Ok(path) } else { refuse("it does not start with a field", "write `.spec.size`") }
}

fn refuse<T>(message: &str, hint: &'static str) -> Result<T, PathError> {
    Err(PathError { message: message.to_owned(), hint })
}

/// Each segment with the shape that it is applied to.
fn with_shapes<'a>(segments: &'a [Segment], root: &'a Shape) -> impl Iterator<Item = (&'a Segment, &'a Shape)> {
    segments.iter().scan(root, |shape, segment| {
        let inner = match (segment, *shape) {
            (Segment::Selector(Selector::Name(name)), outer) => outer.field(name).unwrap_or(&Shape::Any),
            (Segment::Selector(_), Shape::Record { others: Some(others), .. }) => others,
            (Segment::Selector(_), outer) => outer.item(),
            _ => &Shape::Any,
        };
        Some((segment, std::mem::replace(shape, inner)))
    })
}

/// The wildcards and filters that go through a map. In brackets, the server takes them for lists only.
fn maps_gone_through<'a>(segments: &'a [Segment], root: &'a Shape) -> Vec<&'a Selector> {
    let on_a_map = with_shapes(segments, root).filter_map(|pair| match pair {
        (Segment::Selector(all @ (Selector::Wildcard | Selector::Filter(_))), Shape::Record { .. }) => Some(all),
        _ => None,
    });
    on_a_map.collect()
}

/// Whether the verbatim path means something else to the server, which is not there to be shown.
fn is_misread(segments: &[Segment], root: &Shape) -> bool {
    // Even in quotes, the server splits a key at its dots and takes `*` for every key.
    let is_split = |selector: &Selector, shape: &Shape| match selector {
        Selector::Name(name) if name == "*" => true,
        Selector::Name(name) if name.contains('.') => {
            let declared = |shape: &'_ Shape, key| shape.field_names().contains(&key);
            name.split('.').try_fold(shape, |shape, key| shape.field(key).filter(|_| declared(shape, key))).is_none()
        }
        Selector::Filter(filter) => comparison(filter).is_ok_and(|text| text.contains(r"\.") || text.contains(r"\*")),
        _ => false,
    };
    // A leading `..` has become one dot.
    let is_cut = match segments.first() {
        Some(Segment::Descendant(inner)) => {
            !matches!(&**inner, Segment::Selector(Selector::Name(name)) if root.field(name).is_some())
        }
        _ => false,
    };
    is_cut
        || with_shapes(segments, root).any(|(segment, shape)| match segment {
            Segment::Selector(selector) => is_split(selector, shape),
            Segment::Selectors(selectors) => selectors.iter().any(|selector| is_split(selector, shape)),
            Segment::Descendant(_) => false,
        })
}

fn segment(segment: &Segment) -> Result<String, PathError> {
    match segment {
        Segment::Selector(Selector::Name(name)) => Ok(format!(".{}", key(name, "")?)),
        Segment::Selector(Selector::Wildcard) => Ok(".*".to_owned()),
        Segment::Selector(Selector::Filter(filter)) => Ok(format!("[?({})]", comparison(filter)?)),
        Segment::Selector(selector) => Ok(format!("[{}]", in_brackets(selector)?)),
        Segment::Selectors(selectors) => {
            Ok(format!("[{}]", selectors.iter().map(in_brackets).collect::<Result<Vec<_>, _>>()?.join(",")))
        }
        Segment::Descendant(inner) => match &**inner {
            Segment::Selector(Selector::Name(name)) if name.starts_with(char::is_alphabetic) => {
                Ok(format!("..{}", key(name, "")?))
            }
            _ => refuse("after `..` the server reads only a plain name", "write the whole path"),
        },
    }
}

fn in_brackets(selector: &Selector) -> Result<String, PathError> {
    let bound = |bound: &Option<i64>| bound.map(|bound| bound.to_string()).unwrap_or_default();
    match selector {
        Selector::Name(name) => Ok(format!("'{}'", key(name, "',]")?)),
        Selector::Index(index) => Ok(index.to_string()),
        Selector::Slice(start, end, None) => Ok(format!("{}:{}", bound(start), bound(end))),
        Selector::Slice(start, end, Some(step @ 1..)) => Ok(format!("{}:{}:{step}", bound(start), bound(end))),
        Selector::Slice(..) => refuse("the server cannot step backwards", "the last item is `[-1]`"),
        Selector::Wildcard | Selector::Filter(_) => {
            refuse("the server joins only names and numbers with commas", "a column shows one value; name only that")
        }
    }
}

/// With a backslash before whatever would end it. `impossible` has the characters that end it here in spite of that.
fn key(name: &str, impossible: &str) -> Result<String, PathError> {
    if name.is_empty() || name.contains(|c: char| c == '\\' || c.is_control() || impossible.contains(c)) {
        return refuse(&format!("the server cannot read the key `{name}` here"), COPY_IT);
    }
    Ok(name.chars().flat_map(|c| " .,[]$@{}*".contains(c).then_some('\\').into_iter().chain([c])).collect())
}

const COPY_IT: &str = "work the value out in `status.fields`, and show that";

fn comparison(filter: &Filter) -> Result<String, PathError> {
    match filter {
        Filter::Or(parts) | Filter::And(parts) if let [only] = parts.as_slice() => comparison(only),
        Filter::Atom(FilterAtom::Filter { expr, not: false }) => comparison(expr),
        Filter::Atom(FilterAtom::Test { expr, not: false }) if let Test::RelQuery(segments) = &**expr => {
            let step = |segment: &Segment| match segment {
                Segment::Selector(Selector::Name(name)) => Some(SingularQuerySegment::Name(name.clone())),
                Segment::Selector(Selector::Index(index)) => Some(SingularQuerySegment::Index(*index)),
                _ => None,
            };
            match segments.iter().map(step).collect::<Option<Vec<_>>>() {
                Some(steps) => of_item(&steps),
                None => refuse("in a filter the server reads only names and numbers", COPY_IT),
            }
        }
        Filter::Atom(FilterAtom::Comparison(comparison)) => {
            let (left, operator, mirrored, right) = match &**comparison {
                Comparison::Eq(left, right) => (left, "==", "==", right),
                Comparison::Ne(left, right) => (left, "!=", "!=", right),
                Comparison::Gt(left, right) => (left, ">", "<", right),
                Comparison::Gte(left, right) => (left, ">=", "<=", right),
                Comparison::Lt(left, right) => (left, "<", ">", right),
                Comparison::Lte(left, right) => (left, "<=", ">=", right),
            };
            // The server splits at the first operator, even if that is in quotes.
            Ok(match left {
                Comparable::Literal(_) => format!("{}{mirrored}{}", operand(right)?, operand(left)?),
                _ => format!("{}{operator}{}", operand(left)?, operand(right)?),
            })
        }
        _ => refuse("the server's filters have one comparison, and no `&&`, `||`, `!` or functions", COPY_IT),
    }
}

fn operand(operand: &Comparable) -> Result<String, PathError> {
    match operand {
        Comparable::SingularQuery(SingularQuery::Current(steps)) => of_item(steps),
        Comparable::Literal(Literal::String(text)) => {
            // The server finds the end of a string by the character before the quote, so neither may be escaped plainly.
            let escape = |c: char| match c {
                _ if c == '"' || c == '\\' || c.is_control() => format!(r"\u{:04x}", u32::from(c)),
                _ => c.to_string(),
            };
            Ok(format!("\"{}\"", text.chars().map(escape).collect::<String>()))
        }
        Comparable::Literal(literal @ (Literal::Int(_) | Literal::Float(_) | Literal::Bool(_))) => {
            Ok(literal.to_string())
        }
        _ => refuse("the server's filters cannot compare with null, a function or a path from `$`", COPY_IT),
    }
}

fn of_item(steps: &[SingularQuerySegment]) -> Result<String, PathError> {
    steps.iter().try_fold("@".to_owned(), |path, step| match step {
        SingularQuerySegment::Name(name) => Ok(format!("{path}.{}", key(name, "!<>=)'\"")?)),
        SingularQuerySegment::Index(index) => Ok(format!("{path}[{index}]")),
    })
}
