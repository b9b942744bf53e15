//! The variables that a rule can read. Like Kyverno, it looks at an entry of `context` only once something reads it.

use std::cell::{OnceCell, RefCell};

use super::{holes::Holes, jmespath::Query, kinds, policy::Policy};
use crate::{
    definition::Written,
    import::{
        draft::{Choice, Draft},
        expr::{Expr, Node},
        report::Refusal,
    },
    model::{KindName, Shape},
};

pub struct Context<'a> {
    pub policy: &'a Policy<'a>,
    pub draft: &'a Draft<'a>,
    entries: Vec<(Written<'a>, OnceCell<Expr>)>,
    /// Under `foreach`.
    element: Option<Expr>,
    /// The inputs, each with a test that is missing where the rule would have failed to read it.
    needs: RefCell<Vec<(Expr, Expr)>>,
}

impl<'a> Context<'a> {
    /// `holders` have the `context` keys, from the outermost.
    pub fn new(policy: &'a Policy<'a>, draft: &'a Draft<'a>, holders: &[Written<'a>], element: Option<Expr>) -> Self {
        let entries = holders.iter().flat_map(|holder| policy.report.list(*holder, "context"));
        Self {
            policy,
            draft,
            entries: entries.map(|entry| (entry, OnceCell::new())).collect(),
            element,
            needs: RefCell::default(),
        }
    }

    pub fn scope(&self) -> Scope<'_, 'a> {
        Scope { context: self, visible: self.entries.len() }
    }

    /// The tests that keep a `default` in the expression from standing in for a whole object.
    pub fn needs_of(&self, expr: &Expr) -> Vec<Expr> {
        let is_needed = |input: &Expr| self.draft.is_lenient(expr) && self.draft.leads_to(expr, input);
        self.needs.borrow().iter().filter(|(input, _)| is_needed(input)).map(|(_, test)| test.clone()).collect()
    }
}

/// The context as one place sees it. An entry sees those before it.
#[derive(Clone, Copy)]
pub struct Scope<'c, 'a> {
    pub context: &'c Context<'a>,
    visible: usize,
}

impl Scope<'_, '_> {
    fn variable(self, name: &str) -> Result<Expr, Refusal> {
        let Context { entries, element, .. } = self.context;
        let position = entries[..self.visible].iter().rposition(|(entry, _)| entry.text_of("name") == Some(name));
        match (position, name, element) {
            (Some(visible), ..) => {
                let (entry, value) = &entries[visible];
                Ok(value.get_or_init(|| Self { visible, ..self }.entry(name, *entry)).clone())
            }
            (None, "element" | "element0", Some(element)) => Ok(element.clone()),
            (None, "elementIndex" | "elementIndex0", Some(element)) if matches!(element.node(), Node::Name(_)) => {
                Ok(Expr::name("loop.index0", Shape::Integer))
            }
            (None, "serviceAccountName" | "serviceAccountNamespace", _) => {
                Err(format!("`{name}` has no equivalent: only an admission request tells who made an object"))
            }
            _ => Err(format!("`{name}` is not in the rule's context, or has no equivalent")),
        }
    }

    fn query(self, text: &str, holes: &Holes, subject: Option<Expr>) -> Result<Expr, Refusal> {
        Query { draft: self.context.draft, variable: &|name| self.variable(name), holes }.translate(text, subject)
    }

    fn cut(self, text: &str) -> Result<(Holes, String), Refusal> {
        let mut holes = Holes::default();
        let text = holes.cut(text, |inner, holes| self.query(inner, holes, None))?;
        Ok((holes, text))
    }

    pub fn template(self, written: Written<'_>) -> Expr {
        self.context.draft.report.template(written, &|text| self.cut(text).map(|(holes, text)| holes.fill(&text)))
    }

    /// For a key that takes JMESPath without `{{ }}`.
    pub fn jmespath(self, written: Written<'_>, subject: Option<Expr>) -> Expr {
        self.context.draft.report.translate(written.location(), || {
            let (holes, text) = self.cut(written.text().ok_or("expected a string")?)?;
            self.query(&text, &holes, subject)
        })
    }

    fn entry(self, name: &str, entry: Written<'_>) -> Expr {
        let (draft, report) = (self.context.draft, self.context.draft.report);
        report.allow_only(entry, &["name", "variable", "configMap", "apiCall"]);
        report.translate(entry.location(), || {
            let source = ["variable", "configMap", "apiCall"].into_iter().find_map(|key| entry.given(key));
            let source = source.ok_or("only `variable`, `configMap` and `apiCall` have an equivalent")?;
            let subject = match source.key() {
                "variable" => {
                    report.allow_only(source, &["value", "jmesPath", "default"]);
                    source.given("value").map(|value| self.template(value))
                }
                "configMap" => Some(self.config_map(name, source)?),
                _ => Some(self.api_call(name, source)?),
            };
            let default = source.given("default").map(|default| self.template(default));
            let value = source.given("jmesPath").map(|path| self.jmespath(path, subject.clone())).or(subject);
            let value = match (value, default) {
                (Some(value), Some(default)) => value.or_else(default),
                (value, default) => value.or(default).ok_or("the variable has no `value` and no `jmesPath`")?,
            };
            let is_a_source = source.key() != "variable" && source.given("jmesPath").is_none();
            Ok(if is_a_source || matches!(value.node(), Node::Name(_)) { value } else { draft.var(name, value) })
        })
    }

    /// A `default` stands in for an object that does not exist, but not for one whose name is not known.
    fn input(
        self,
        hint: &str,
        kind: &KindName,
        namespace: Option<Expr>,
        choice: Choice,
        source: Written<'_>,
    ) -> Result<Expr, Refusal> {
        let draft = self.context.draft;
        let input = draft.input(hint, kind, namespace, choice)?;
        let tests =
            if source.given("default").is_some() { draft.resolution(&input) } else { draft.presence(&input, kind) };
        self.context.needs.borrow_mut().extend(tests.into_iter().map(|test| (input.clone(), test)));
        Ok(input)
    }

    fn config_map(self, hint: &str, source: Written<'_>) -> Result<Expr, Refusal> {
        self.context.draft.report.allow_only(source, &["name", "namespace"]);
        let name = self.template(source.given("name").ok_or("`name` is missing")?);
        let namespace =
            source.given("namespace").map_or_else(|| "default".into(), |namespace| self.template(namespace));
        self.input(hint, &KindName::new("v1", "ConfigMap"), Some(namespace), Choice::Named(name), source)
    }

    /// A read of the cluster's own objects becomes an input.
    fn api_call(self, hint: &str, source: Written<'_>) -> Result<Expr, Refusal> {
        let Context { policy, draft, .. } = self.context;
        draft.report.allow_only(source, &["urlPath", "jmesPath", "default", "method"]);
        if source.text_of("method").is_some_and(|method| method != "GET") {
            return Err("only a GET has an equivalent".into());
        }
        let (holes, url) = self.cut(source.text_of("urlPath").ok_or("only a `urlPath` has an equivalent")?)?;
        let (path, query) = url.split_once('?').unwrap_or((&url, ""));
        let steps: Vec<_> = path.trim_matches('/').split('/').collect();
        let other = || "only the path of an object or of a list of objects has an equivalent".to_owned();
        let (group, version, rest) = match &steps[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return Err(other()),
        };
        let (namespace, plural, name) = match rest {
            ["namespaces", namespace, plural, name @ ..] if name.len() < 2 => (Some(namespace), plural, name.first()),
            [plural, name @ ..] if name.len() < 2 => (None, plural, name.first()),
            _ => return Err(other()),
        };
        if [group, version, plural].into_iter().any(Holes::are_in) {
            return Err("a kind that comes from a variable has no equivalent".into());
        }
        let (kind, namespace) =
            (kinds::of_resource(policy, group, version, plural)?, namespace.map(|it| holes.fill_as_text(it)));
        if let Some(name) = name {
            return self.input(hint, &kind, namespace, Choice::Named(holes.fill_as_text(name)), source);
        }
        let selector = Choice::Selected(label_selector(&holes, query)?);
        let items = self.input(hint, &kind, namespace.or_else(|| Some("*".into())), selector, source)?;
        Ok(Expr::map([("items".into(), items)]))
    }
}

fn label_selector(holes: &Holes, query: &str) -> Result<Expr, Refusal> {
    if query.is_empty() {
        return Ok(Expr::map([]));
    }
    let label = |pair: &str| {
        let (key, value) = pair.split_once("==").or_else(|| pair.split_once('='))?;
        (!pair.contains(['!', '&', '%', ' ', '('])).then(|| (holes.fill_as_text(key), holes.fill_as_text(value)))
    };
    let labels =
        query.strip_prefix("labelSelector=").and_then(|pairs| pairs.split(',').map(label).collect::<Option<Vec<_>>>());
    let labels = labels.ok_or("of a query, only `labelSelector=key=value,…` has an equivalent")?;
    Ok(Expr::map([("matchLabels".into(), Expr::map(labels))]))
}
