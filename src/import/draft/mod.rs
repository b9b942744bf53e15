//! A definition in the making.

mod reads;

use std::cell::{Cell, RefCell};

pub use reads::existence;
use serde_json::json;

use super::{
    expr::{Expr, Node, list_of},
    report::{Refusal, Report},
};
use crate::{
    definition::Location,
    model::{KindName, Predecessor, Shape, names},
    program::Catalog,
};

/// One object that an input reads by name, or all that its selector matches.
pub enum Choice {
    Named(Expr),
    Selected(Expr),
}

struct Input {
    id: String,
    /// The expression that reads it.
    value: Expr,
    kind: KindName,
    /// All its keys but the id.
    keys: Vec<(&'static str, Option<Expr>)>,
}

/// The translators add to it from deep inside an expression, hence the cells.
pub struct Draft<'a> {
    pub report: &'a Report,
    pub catalog: &'a Catalog,
    pub parent_kind: KindName,
    inputs: RefCell<Vec<Input>>,
    vars: RefCell<Vec<(String, Expr)>>,
    pub preconditions: RefCell<Vec<Expr>>,
    pub children: RefCell<Vec<Expr>>,
    /// The loop variables around the expression that is being translated.
    pub bound: RefCell<Vec<String>>,
    pub chooses_namespaces: Cell<bool>,
}

pub fn api_version(kind: &KindName) -> String {
    let version = kind.version.as_deref().unwrap_or_default();
    if kind.id.group.is_empty() { version.to_owned() } else { format!("{}/{version}", kind.id.group) }
}

/// `my-rule` gives `myRule`, or `myRule2` if that is taken.
pub fn identifier(hint: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let words = hint.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let capitalised = |(index, word): (usize, &str)| {
        if index == 0 { word.to_owned() } else { word[..1].to_uppercase() + &word[1..] }
    };
    let name: String = words.enumerate().map(capitalised).collect();
    let name = if names::is_identifier(&name) { name } else { format!("_{name}") };
    let numbered = (2..).map(|number| format!("{name}{number}"));
    [name.clone()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

impl<'a> Draft<'a> {
    pub fn new(report: &'a Report, catalog: &'a Catalog, parent_kind: KindName) -> Self {
        Self {
            report,
            catalog,
            parent_kind,
            inputs: RefCell::default(),
            vars: RefCell::default(),
            preconditions: RefCell::default(),
            children: RefCell::default(),
            bound: RefCell::default(),
            chooses_namespaces: Cell::new(false),
        }
    }

    pub fn shape_of(&self, kind: &KindName) -> Shape {
        let open = || Shape::Record { fields: [].into(), others: Some(Shape::Any.into()) }.with_object_metadata();
        self.catalog
            .find(kind)
            .map(|kind| (*kind.shape).clone())
            .filter(|shape| *shape != Shape::Any)
            .unwrap_or_else(open)
    }

    /// `None` if the kind is not known.
    pub fn is_namespaced(&self, kind: &KindName) -> Option<bool> {
        self.catalog.find(kind).map(|kind| kind.namespaced)
    }

    pub fn parent(&self) -> Expr {
        Expr::name("parent", self.shape_of(&self.parent_kind))
    }

    pub fn is_for_namespaces(&self) -> bool {
        self.parent_kind.id.is("", "Namespace")
    }

    /// Where a child goes unless it says otherwise.
    pub fn own_namespace(&self) -> Expr {
        self.parent().path(&["metadata", if self.is_for_namespaces() { "name" } else { "namespace" }])
    }

    /// What is left to write of the namespace of an input or a child.
    pub fn namespace(&self, kind: &KindName, namespace: Option<Expr>) -> Option<Expr> {
        let matters = |namespace: &Expr| {
            namespace.as_str() != Some("")
                && !namespace.is_same_as(&self.own_namespace())
                && self.is_namespaced(kind) != Some(false)
        };
        let namespace = namespace.filter(matters)?;
        self.chooses_namespaces.set(self.chooses_namespaces.get() || namespace.as_str().is_none());
        Some(namespace)
    }

    fn describe_input(&self, id: &str, kind: &KindName, namespace: Option<Expr>, choice: Choice) -> Input {
        let object = self.shape_of(kind);
        let (key, value, shape) = match choice {
            Choice::Named(name) => ("name", name, object),
            Choice::Selected(selector) => ("selector", selector, list_of(&object)),
        };
        let keys = vec![
            ("apiVersion", Some((&*api_version(kind)).into())),
            ("kind", Some((&*kind.id.kind).into())),
            ("namespace", self.namespace(kind, namespace)),
            (key, Some(value)),
        ];
        Input { id: id.to_owned(), value: Expr::name(format!("inputs.{id}"), shape), kind: kind.clone(), keys }
    }

    pub fn add_input(&self, id: &str, kind: &KindName, namespace: Option<Expr>, choice: Choice) {
        let input = self.describe_input(id, kind, namespace, choice);
        self.inputs.borrow_mut().push(input);
    }

    /// Gives the expression that reads it. An equal input serves twice.
    pub fn input(&self, hint: &str, kind: &KindName, namespace: Option<Expr>, choice: Choice) -> Result<Expr, Refusal> {
        let id = identifier(hint, |id| self.inputs.borrow().iter().any(|input| input.id == id));
        let new = self.describe_input(&id, kind, namespace, choice);
        let (keys, bound) = (Expr::record(new.keys.clone()), self.bound.borrow());
        let is_of_a_loop = |name: &String| ["item", "loop"].contains(&&**name) || bound.contains(name);
        if self.reaches(&keys, &|node| matches!(node, Node::Name(name) if is_of_a_loop(name))) {
            return Err("reading another object for each item of a loop has no equivalent".into());
        }
        let mut inputs = self.inputs.borrow_mut();
        let known = inputs.iter().find(|input| Expr::record(input.keys.clone()).is_same_as(&keys));
        Ok(known.map(|input| input.value.clone()).unwrap_or_else(|| inputs.push_mut(new).value.clone()))
    }

    /// What an input has under `name` or `namespace`.
    pub fn key_of(&self, input: &Expr, key: &str) -> Option<Expr> {
        let inputs = self.inputs.borrow();
        inputs.iter().find(|one| one.value.is_same_as(input))?.keys.iter().find(|(name, _)| *name == key)?.1.clone()
    }

    /// The kind of the input that this is, or that it picks some objects from.
    pub fn kind_of(&self, expr: &Expr) -> Option<KindName> {
        match expr.node() {
            Node::Filter(list, "selectattr" | "rejectattr", _) => self.kind_of(list),
            Node::Name(name) => {
                let id = name.strip_prefix("inputs.")?;
                self.inputs.borrow().iter().find(|input| input.id == id).map(|input| input.kind.clone())
            }
            _ => None,
        }
    }

    /// Gives the expression that reads it.
    pub fn var(&self, hint: &str, value: Expr) -> Expr {
        let (mut vars, shape) = (self.vars.borrow_mut(), value.own_shape());
        let known = vars.iter().find(|(_, other)| other.size() == value.size() && other.is_same_as(&value));
        let name = known.map(|(name, _)| name.clone()).unwrap_or_else(|| {
            let name = identifier(hint, |name| vars.iter().any(|(taken, _)| taken == name));
            vars.push((name.clone(), value));
            name
        });
        Expr::name(format!("vars.{name}"), shape)
    }

    pub fn finish(self, tool: Predecessor, name: Expr, parent: Expr, status: Option<Expr>, at: Location) -> Expr {
        let listed = |items: Vec<Expr>| (!items.is_empty()).then(|| Expr::list(items));
        let inputs = self
            .inputs
            .into_inner()
            .into_iter()
            .map(|Input { id, keys, .. }| Expr::record([("id", Some(Expr::verbatim(id)))].into_iter().chain(keys)));
        let (vars, children) = (self.vars.into_inner(), self.children.into_inner());
        let vars = (!vars.is_empty()).then(|| Expr::record(vars.iter().map(|(name, it)| (&**name, Some(it.clone())))));
        let deletes = children.iter().any(|child| child.entry("onDelete").is_none());
        let spec = Expr::record([
            ("takeOverFrom", Some(Expr::verbatim(tool.id()))),
            ("brake", deletes.then(|| Expr::verbatim(json!({"maxDeletes": "30%", "atLeast": 10})))),
            ("allowNamespaces", self.chooses_namespaces.get().then(|| Expr::verbatim(json!(["*"])))),
            ("parent", Some(parent)),
            ("inputs", listed(inputs.collect())),
            ("vars", vars),
            ("preconditions", listed(self.preconditions.into_inner())),
            ("children", listed(children)),
            ("status", status),
        ]);
        let definition = Expr::record([
            ("apiVersion", Some(Expr::verbatim("evenkeel.dev/v1alpha1"))),
            ("kind", Some(Expr::verbatim("Reconciler"))),
            ("metadata", Some(Expr::record([("name", Some(name))]))),
            ("spec", Some(spec)),
        ]);
        definition.at(at)
    }
}
