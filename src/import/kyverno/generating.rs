//! A GeneratingPolicy, which says in CEL what a generate rule says in YAML.

use std::cell::OnceCell;

use cel::{
    IdedExpr,
    common::ast::{Expr as Cel, LiteralValue, operators},
};

use super::{
    child::{Child, Content, Source},
    constraints,
    policy::Policy,
    variables::Names,
};
use crate::{
    definition::Written,
    import::{
        cel::{Translator, parse},
        draft::Draft,
        expr::{Expr, Node},
        report::Refusal,
    },
    model::{KindName, Shape},
};

pub fn import_generating(policy: &Policy<'_>) -> Vec<Expr> {
    let report = policy.report;
    let Some(spec) = report.required(policy.document, "spec") else { return vec![] };
    let keys = [
        "matchConstraints",
        "matchConditions",
        "variables",
        "generate",
        "evaluation",
        "webhookConfiguration",
        "useServerSideApply",
    ];
    report.allow_only(spec, &keys);
    let settings =
        ["admission", "generateExisting", "synchronize", "orphanDownstreamOnPolicyDelete", "skipBackgroundRequests"];
    spec.given("evaluation").into_iter().for_each(|evaluation| report.allow_only(evaluation, &settings));
    let is_enabled = |key| {
        let setting = spec.given("evaluation")?.given(key)?;
        report.allow_only(setting, &["enabled"]);
        report.flag(setting.get("enabled"))
    };
    let (Some(matched), Some(generate)) =
        (report.required(spec, "matchConstraints"), report.required(spec, "generate"))
    else {
        return vec![];
    };
    policy.note_existing(generate, is_enabled("generateExisting"));
    let skips = [is_enabled("skipBackgroundRequests").unwrap_or(true)];
    policy.definitions(constraints::trigger_kinds(policy, matched), &skips, |draft| {
        let variables: Vec<_> = report.list(spec, "variables").into_iter().map(|it| (it, OnceCell::new())).collect();
        let names = Names { policy, draft, variables: &variables };
        let conditions = report
            .list(spec, "matchConditions")
            .into_iter()
            .map(|condition| guarded(draft, names.expression(condition)));
        let when = Expr::all([constraints::is_triggered(policy, draft, matched)].into_iter().chain(conditions));
        for written in report.list(spec, "generate") {
            report.allow_only(written, &["expression"]);
            let Some(at) =
                written.given("expression").or_else(|| written.given("template").is_none().then_some(written))
            else {
                continue;
            };
            let is_synchronised = is_enabled("synchronize").unwrap_or(false);
            let generation = Generation { policy, draft, at, is_synchronised, when: when.clone(), for_each: None };
            report.translate(at.location(), || {
                generation.statement(
                    &Translator::new(draft, &names),
                    &parse(at.text().ok_or("expected an `expression`")?)?,
                )?;
                Ok(Expr::none())
            });
        }
    })
}

/// The policy would have failed without an object that it reads, whatever it does about absent fields.
fn needs(draft: &Draft<'_>, expr: &Expr) -> Vec<Expr> {
    let read = draft.inputs_in(expr).into_iter().filter(|_| draft.is_lenient(expr));
    read.flat_map(|(input, kind)| draft.presence(&input, &kind)).collect()
}

fn guarded(draft: &Draft<'_>, test: Expr) -> Expr {
    Expr::all(needs(draft, &test).into_iter().chain([test]))
}

#[derive(Clone)]
struct Generation<'a> {
    policy: &'a Policy<'a>,
    draft: &'a Draft<'a>,
    at: Written<'a>,
    is_synchronised: bool,
    when: Expr,
    for_each: Option<Expr>,
}

impl Generation<'_> {
    fn only_if(&self, test: Expr) -> Self {
        Self { when: Expr::all([self.when.clone(), guarded(self.draft, test)]), ..self.clone() }
    }

    /// CEL that is run for its calls of `generator.Apply`.
    fn statement(&self, translator: &Translator<'_>, cel: &IdedExpr) -> Result<(), Refusal> {
        let other = || Err("only `generator.Apply`, alone or under `all`, `&&` or `?:`, has an equivalent".to_owned());
        match &cel.expr {
            Cel::Call(call) => match (translator.qualified(call).as_deref().unwrap_or(&call.func_name), &call.args[..])
            {
                ("generator.Apply" | "generator.apply", [namespace, objects]) => {
                    self.apply(&translator.value(namespace)?, &translator.value(objects)?)
                }
                (operators::LOGICAL_AND, both) => both.iter().try_for_each(|one| self.statement(translator, one)),
                (operators::CONDITIONAL, [test, then, otherwise]) => {
                    let test = translator.value(test)?;
                    self.only_if(test.clone()).statement(translator, then)?;
                    self.only_if(test.negated()).statement(translator, otherwise)
                }
                _ => other(),
            },
            Cel::Comprehension(fold) if self.for_each.is_none() => {
                let Cel::Call(step) = &fold.loop_step.expr else { return other() };
                let (operators::LOGICAL_AND, [_, body]) = (&*step.func_name, &step.args[..]) else { return other() };
                let list = translator.range(fold)?;
                let translator = translator.with(&fold.iter_var, Expr::name("item", list.shape.item().clone()));
                // An object that does not match need not have the list.
                let applies = Expr::all([self.when.clone()].into_iter().chain(needs(self.draft, &list)));
                let for_each = Some(applies.choose(list, Expr::list([])));
                Self { when: true.into(), for_each, ..self.clone() }.statement(&translator, body)
            }
            Cel::Literal(LiteralValue::Boolean(truth)) if **truth => Ok(()),
            _ => other(),
        }
    }

    fn apply(&self, namespace: &Expr, objects: &Expr) -> Result<(), Refusal> {
        match objects.node() {
            Node::List(objects) => objects.iter().try_for_each(|object| self.object(namespace, object)),
            _ if objects.is_list() => self.object(namespace, objects),
            _ => Err(UNKNOWN_KIND.into()),
        }
    }

    fn object(&self, namespace: &Expr, object: &Expr) -> Result<(), Refusal> {
        let object = object.entry("items").filter(|_| object.entry("kind").is_none()).unwrap_or(object);
        let (kind, for_each, content) = match self.draft.kind_of(object) {
            Some(_) if object.is_list() && self.for_each.is_some() => {
                return Err("copying a list inside a loop has no equivalent".into());
            }
            Some(kind) if object.is_list() => {
                // `when` has no say over an empty list.
                let list = Expr::all(needs(self.draft, object)).choose(object.clone(), Expr::list([]));
                (kind, Some(list), Content::CopyOf(Expr::name("item", Shape::Any)))
            }
            Some(kind) => (kind, self.for_each.clone(), Content::CopyOf(object.clone())),
            None => {
                let text = |key| object.entry(key).and_then(Expr::as_str).ok_or(UNKNOWN_KIND);
                object
                    .entry("metadata")
                    .and_then(|metadata| metadata.entry("name"))
                    .ok_or("an object has no `metadata.name`")?;
                (
                    KindName::new(text("apiVersion")?, text("kind")?),
                    self.for_each.clone(),
                    Content::Data(object.clone()),
                )
            }
        };
        let (Content::Data(body) | Content::CopyOf(body)) = &content;
        let source = matches!(content, Content::CopyOf(_))
            .then(|| Source { namespace: Some(body.path(&["metadata", "namespace"])), has_same_name: true.into() });
        let id = kind.id.kind[..kind.id.kind.ceil_char_boundary(1)].to_lowercase()
            + &kind.id.kind[kind.id.kind.ceil_char_boundary(1)..];
        let child = Child {
            at: self.at.location(),
            id,
            when: Expr::all(
                [self.when.clone()]
                    .into_iter()
                    .chain(needs(self.draft, &Expr::list([body.clone(), namespace.clone()]))),
            ),
            for_each,
            is_synchronised: self.is_synchronised,
            kind,
            namespace: Some(namespace.clone()),
            name: body.path(&["metadata", "name"]),
            content,
            source,
        };
        self.policy.add(child, self.at);
        Ok(())
    }
}

const UNKNOWN_KIND: &str =
    "only objects that are written out with their kinds, or read with `resource`, have an equivalent";
