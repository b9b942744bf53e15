//! The `status` of a ResourceGraphDefinition's schema.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr as Cel},
};

use super::strings;
use crate::{
    definition::Written,
    import::{
        cel::{Translator, parse},
        draft::Draft,
        expr::{Expr, Node},
        report::{Refusal, in_order},
    },
    model::Shape,
};

pub fn translate(draft: &Draft<'_>, translator: &Translator<'_>, status: Option<Written<'_>>) -> Expr {
    let report = draft.report;
    status.filter(|status| !status.is_map()).into_iter().for_each(|status| report.refuse(status, "expected a map"));
    let written = status.map(in_order).unwrap_or_default();
    let field = |entry: &Written<'_>| {
        (entry.key().into(), report.template(*entry, &|text| strings::translate(translator, text)))
    };
    let fields = written.iter().filter(|entry| entry.key() != "conditions").map(field);
    let state = written.iter().all(|entry| entry.key() != "state").then(|| ("state".into(), state()));
    let conditions = status.map(|status| report.list(status, "conditions")).unwrap_or_default();
    let conditions: Vec<_> = conditions
        .into_iter()
        .filter_map(|it| Some((it, report.text(it)?)))
        .map(|(written, text)| report.translate(written.location(), || condition(translator, text)))
        .collect();
    Expr::record([
        ("fields", Some(Expr::map(state.into_iter().chain(fields)))),
        ("conditions", (!conditions.is_empty()).then(|| Expr::list(conditions))),
    ])
}

/// kro writes this into every instance, and scripts wait for it.
fn state() -> Expr {
    let unready = Expr::name("reconcile.error", Shape::Any).test("none").choose("IN_PROGRESS".into(), "ERROR".into());
    Expr::name("reconcile.ready", Shape::Boolean).choose("ACTIVE".into(), unready)
}

fn condition(translator: &Translator<'_>, text: &str) -> Result<Expr, Refusal> {
    let only_one = || "only a single `runtime.newCondition({…})` with a literal `type` has an equivalent".to_owned();
    let Cel::Call(call) = parse(strings::required_expression(text)?)?.expr else { return Err(only_one()) };
    let (Some("runtime.newCondition"), [IdedExpr { expr: Cel::Map(map), .. }]) =
        (translator.qualified(&call).as_deref(), &call.args[..])
    else {
        return Err(only_one());
    };
    let entries = map.entries.iter().map(|entry| match &entry.expr {
        EntryExpr::MapEntry(entry) => {
            let key =
                if let Cel::Ident(key) = &entry.key.expr { (&**key).into() } else { translator.value(&entry.key)? };
            Ok((key, translator.value(&entry.value)?))
        }
        EntryExpr::StructField(_) => Err(only_one()),
    });
    let parts = Expr::map(entries.collect::<Result<Vec<_>, _>>()?);
    let part = |key| parts.entry(key).filter(|value| value.as_str() != Some("")).cloned();
    let (name, status) = part("type").filter(|it| it.as_str().is_some()).zip(part("status")).ok_or_else(only_one)?;
    // Under `when`, a value that is still missing makes the condition `Unknown` and is no error.
    let is = |wanted: &str| match status.node() {
        Node::If { test, then, otherwise }
            if let (Some(then), Some(otherwise)) = (then.as_str(), otherwise.as_str()) =>
        {
            Expr::any([
                Expr::all([test.clone(), (then == wanted).into()]),
                Expr::all([test.negated(), (otherwise == wanted).into()]),
            ])
        }
        Node::Literal(value) => (value == wanted).into(),
        _ => status.compare("==", wanted.into()),
    };
    let cases = ["True", "False", "Unknown"].into_iter().map(|wanted| (wanted, is(wanted)));
    let cases = cases.filter(|(_, when)| when.as_bool() != Some(false)).map(|(wanted, when)| {
        Expr::record([
            ("when", when.as_bool().is_none().then(|| when.bare())),
            ("status", Some(wanted.into())),
            ("reason", part("reason")),
            ("message", part("message")),
        ])
    });
    Ok(Expr::record([("type", Some(name)), ("cases", Some(Expr::list(cases)))]))
}
