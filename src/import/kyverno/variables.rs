//! The names and functions in a GeneratingPolicy's CEL.

use std::cell::OnceCell;

use super::{jmespath::of_request, kinds, matching, policy::Policy};
use crate::{
    definition::Written,
    import::{
        cel::{Environment, Translator},
        draft::{Choice, Draft},
        expr::{Expr, Node},
        report::Refusal,
    },
};

/// Each is translated when it is first read.
pub type Variables<'a> = [(Written<'a>, OnceCell<Expr>)];

/// As one place sees them. A variable sees those before it.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub policy: &'a Policy<'a>,
    pub draft: &'a Draft<'a>,
    pub variables: &'a Variables<'a>,
}

impl Names<'_> {
    /// For a map with an `expression`.
    pub fn expression(&self, holder: Written<'_>) -> Expr {
        let (report, translator) = (self.policy.report, Translator::new(self.draft, self));
        report.allow_only(holder, &["name", "expression"]);
        let written = holder.given("expression").unwrap_or(holder);
        report.translate(written.location(), || translator.text(written.text().ok_or("expected an `expression`")?))
    }

    fn variable(&self, name: &str) -> Result<Expr, Refusal> {
        let position = self.variables.iter().rposition(|(written, _)| written.text_of("name") == Some(name));
        let position = position.ok_or_else(|| format!("no variable `{name}` comes before this"))?;
        let (written, value) = &self.variables[position];
        let value = value.get_or_init(|| {
            let value = Self { variables: &self.variables[..position], ..*self }.expression(*written);
            // What is generated must stay in sight, so that its kind is known, and a plain path needs no name.
            let stays = matches!(
                value.node(),
                Node::List(_) | Node::Map(_) | Node::Literal(_) | Node::Name(_) | Node::Index(..)
            );
            if stays || self.draft.kind_of(&value).is_some() { value } else { self.draft.var(name, value) }
        });
        Ok(value.clone())
    }

    fn read(&self, api_version: &Expr, plural: &Expr, namespace: &Expr, choice: Choice) -> Result<Expr, Refusal> {
        let (api_version, plural) =
            api_version.as_str().zip(plural.as_str()).ok_or("a kind that is computed has no equivalent")?;
        let kind = kinds::of_api_resource(self.policy, api_version, plural)?;
        let is_list = matches!(choice, Choice::Selected(_));
        let namespace = if is_list && namespace.as_str() == Some("") { "*".into() } else { namespace.clone() };
        self.draft.input(
            &if is_list { plural.to_owned() } else { kind.id.kind.to_lowercase() },
            &kind,
            Some(namespace),
            choice,
        )
    }
}

impl Environment for Names<'_> {
    fn name(&self, name: &str) -> Result<Expr, Refusal> {
        match name {
            "object" => Ok(self.draft.parent()),
            "namespaceObject" => matching::namespace_object(self.draft),
            "oldObject" | "request" | "authorizer" => {
                Err(format!("`{name}` has no equivalent: only an admission request has it"))
            }
            _ => Err(format!("`{name}` is not known, or has no equivalent")),
        }
    }

    fn member(&self, name: &str, field: &str) -> Option<Result<Expr, Refusal>> {
        match name {
            "variables" => Some(self.variable(field)),
            "request" => Some(of_request(self.draft, field)),
            _ => None,
        }
    }

    fn call(&self, function: &str, arguments: &[Expr]) -> Option<Result<Expr, Refusal>> {
        let listed = |items: Expr| Expr::map([("items".into(), items)]);
        match (function, arguments) {
            ("resource.Get" | "resource.get", [api_version, plural, namespace, name]) => {
                Some(self.read(api_version, plural, namespace, Choice::Named(name.clone())))
            }
            ("resource.List" | "resource.list", [api_version, plural, namespace, labels @ ..]) if labels.len() < 2 => {
                let selector = Expr::map(labels.iter().map(|labels| ("matchLabels".into(), labels.clone())));
                Some(self.read(api_version, plural, namespace, Choice::Selected(selector)).map(listed))
            }
            _ => None,
        }
    }
}
