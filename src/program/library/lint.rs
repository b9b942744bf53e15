//! Checks a piece of a library by itself. Above all, it may read nothing of the place that uses it.

use serde_json::Value;

use crate::{
    definition::{self, Child, Expression, Finding, GroupUse, Ignore, Items, Place, schema},
    model::{FieldPath, Shape, items},
    program::fit,
    template::{Compiler, Read, Signature},
};

/// The children that a piece reads, each with the place of the read.
type Siblings = Vec<(String, Place)>;

/// To the compiler, a call that is not linked yet is a map like any other, so its arguments are checked too.
pub fn template(body: &Value, signature: &Signature, at: &FieldPath, findings: &mut Vec<Finding>) -> Siblings {
    let mut lint = Lint::new(signature, false);
    lint.template(body, at);
    lint.finish(findings)
}

pub fn group(entries: &Value, signature: &Signature, at: &FieldPath, findings: &mut Vec<Finding>) -> Siblings {
    let mut lint = Lint::new(signature, true);
    if items(entries).is_empty() {
        findings.push(Finding::error(at, "a group needs at least one entry"));
    }
    for (index, entry) in items(entries).iter().enumerate() {
        let at = at.join(index);
        if entry.get("$use").is_some() {
            let call = definition::typed_at::<GroupUse>(entry, &schema::GROUP_USE, &at);
            findings.extend(call.findings);
            call.value.inspect(|call| lint.call(call, &at));
        } else {
            let child = definition::typed_at::<Child>(entry, &schema::CHILD, &at);
            findings.extend(child.findings);
            child.value.inspect(|child| lint.child(child, &at));
        }
    }
    lint.finish(findings)
}

struct Lint<'a> {
    signature: &'a Signature,
    shape: Shape,
    is_group: bool,
    compiler: Compiler,
    siblings: Siblings,
}

impl<'a> Lint<'a> {
    fn new(signature: &'a Signature, is_group: bool) -> Self {
        Self { signature, shape: signature.shape(), is_group, compiler: Compiler::default(), siblings: vec![] }
    }

    fn finish(self, findings: &mut Vec<Finding>) -> Siblings {
        findings.extend(self.compiler.findings);
        self.siblings
    }

    fn call(&mut self, call: &GroupUse, at: &FieldPath) {
        self.template(&call.with.clone().into(), &at.join("$with"));
        self.condition(&call.when, &at.join("when"));
    }

    fn child(&mut self, child: &Child, at: &FieldPath) {
        self.template(&child.object.clone().into(), &at.join("object"));
        match &child.for_each {
            Some(Items::Text(text)) => self.condition(&Some(Expression::Text(text.clone())), &at.join("forEach")),
            Some(Items::List(list)) => self.template(&list.clone().into(), &at.join("forEach")),
            None => {}
        }
        self.condition(&child.when, &at.join("when"));
        self.condition(&child.delete_when, &at.join("deleteWhen"));
        self.condition(&child.ready_when, &at.join("readyWhen"));
        for (index, ignore) in child.ignore.iter().enumerate() {
            if let Ignore::Conditional { when, .. } = ignore {
                self.condition(when, &at.join("ignore").join(index).join("when"));
            }
        }
    }

    fn template(&mut self, written: &Value, at: &FieldPath) {
        self.compiler.template(written, at).uses.reads.iter().for_each(|read| self.read(read));
    }

    fn condition(&mut self, written: &Option<Expression>, at: &FieldPath) {
        let Some(written) = written else { return };
        self.compiler.expression(written, at).uses.reads.iter().for_each(|read| self.read(read));
    }

    fn read(&mut self, read: &Read) {
        let finding = match (read.root.as_str(), read.key(0)) {
            ("params", _) => self.signature.check_read(read).or_else(|| {
                let steps: Vec<_> = read.steps.iter().map(|(step, _)| step.clone()).collect();
                fit::steps(&self.shape, &steps, "`params`", |at| read.steps[at].1.clone())
            }),
            // Whether the entry offers these is judged once it stands in a definition.
            ("item" | "loop" | "self", _) if self.is_group => None,
            ("children", Some(id)) if self.is_group => return self.siblings.push((id.into(), read.steps[0].1.clone())),
            ("children", None) if self.is_group => {
                let finding =
                    Finding::error(read.place.clone(), "a group can read only its own children, by their ids");
                Some(finding.hint("write `children.<id>`"))
            }
            (name, _) => {
                let finding = Finding::error(read.place.clone(), format!("unknown name `{name}`"));
                Some(match self.signature.names().find(|param| *param == name) {
                    Some(_) => finding.correct(name, &format!("params.{name}")),
                    None => finding.hint("a library sees only `params`: declare one, and pass the value under `$with`"),
                })
            }
        };
        self.compiler.findings.extend(finding);
    }
}
