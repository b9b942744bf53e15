//! Compiles `files` and `calls`, which linking leaves in a definition.

use std::{collections::BTreeMap, sync::Arc};

use super::Builder;
use crate::{
    definition::{self as written, Finding, GroupCall, Place, TextFile},
    model::FieldPath,
    program::{
        Child, Reuse, Var,
        reads::{Owner, Subject},
    },
    template::{Compiled, Group, GroupScope, Template},
};

/// The calls of groups in one definition.
pub(super) struct Calls<'a> {
    written: &'a [GroupCall],
    scopes: Vec<Arc<GroupScope>>,
}

const WHEN: &str = "$when";

impl Calls<'_> {
    /// The position of the call that has brought this entry.
    fn of(&self, id: &str) -> Option<usize> {
        self.written.iter().position(|call| call.entries.iter().any(|entry| entry == id))
    }

    /// The same, and the calls around it, from the inside out.
    fn around(&self, id: &str) -> impl Iterator<Item = usize> {
        std::iter::successors(self.of(id), |inner| self.written[*inner].within.filter(|outer| outer < inner))
    }

    /// The call within which alone equal words name an equal object that is always there.
    pub fn namesakes(&self, child: &written::Child) -> Option<usize> {
        let reads_params = child.object.get("metadata").is_some_and(|metadata| metadata.to_string().contains("params"));
        self.of(&child.id).filter(|_| reads_params || self.around(&child.id).any(|at| self.written[at].when.is_some()))
    }
}

impl Builder {
    pub(super) fn files(&mut self, files: &BTreeMap<String, TextFile>, at: &FieldPath) {
        for name in files.iter().filter(|(_, file)| file.path.is_some() || file.text.is_none()).map(|(name, _)| name) {
            self.report(Finding::error(&at.join(name), "a file needs either `path` or `text`"));
        }
        if !files.is_empty() {
            let texts = files.iter().map(|(name, file)| (name.as_str(), file.text.as_deref().unwrap_or_default()));
            self.compiler.offer_files(texts);
        }
    }

    /// Adds the arguments to the vars, so that they are worked out once and their reads are followed.
    pub(super) fn calls<'a>(&mut self, spec: &'a written::Spec, vars: &mut BTreeMap<String, Var>) -> Calls<'a> {
        let mut scopes: Vec<Arc<GroupScope>> = vec![];
        for (position, (call, at)) in self.limited(&spec.calls, &FieldPath::keys(&["spec", "calls"])).enumerate() {
            let outer = call.within.and_then(|outer| scopes.get(outer)).cloned();
            if call.within.is_some() && outer.is_none() {
                self.report(Finding::error(&at.join("within"), "this is not the position of an earlier call"));
            }
            let ids = spec.children.iter().chain(&spec.before_delete).map(|child| &child.id);
            let scope = Arc::new(GroupScope {
                name: call.group.clone(),
                position,
                signature: self.compiler.signature(&call.params, &at.join("params")),
                children: ids.filter_map(|id| Some((id.strip_prefix(&call.prefix)?.to_owned(), id.clone()))).collect(),
            });
            let with_at = at.join("with");
            self.compiler.findings.extend(scope.signature.check_call(&call.group, &call.with, &at, &with_at));
            self.compiler.stand_in(outer.clone(), Some((&with_at, format!("the call of {}, $with", call.group))));
            for name in scope.signature.names() {
                let argument = self.compiler.group_argument(&scope, name, &call.with, &with_at);
                vars.extend([self.hidden_var(scope.var(name), argument)]);
            }
            if let Some(when) = &call.when {
                self.compiler.stand_in(outer, Some((&at.join("when"), format!("the call of {}, when", call.group))));
                let condition = self.compiler.group_condition(when, &at.join("when"));
                vars.extend([self.hidden_var(scope.var(WHEN), condition)]);
            }
            scopes.push(scope);
        }
        self.compiler.stand_in(None, None);
        Calls { written: &spec.calls[..scopes.len()], scopes }
    }

    fn hidden_var(&mut self, id: String, compiled: Compiled<Template>) -> (String, Var) {
        self.subjects.insert((Group::Vars, id.clone()), Subject { kind: None, lists: 0 });
        self.enter(Owner::Member(Group::Vars, id.clone()), &[]);
        // Whether it may be random is judged where it is read.
        self.record(compiled.uses, true);
        (id, Var { template: compiled.value, reuse: Reuse::default() })
    }

    /// Compiles an entry, with the params and the conditions of the calls that have brought it.
    pub(super) fn in_group(
        &mut self,
        id: &str,
        at: &FieldPath,
        calls: &Calls<'_>,
        compile: impl FnOnce(&mut Self) -> Child,
    ) -> Child {
        let call = calls.of(id);
        let title = match call.map(|position| &calls.written[position]) {
            Some(call) => format!("{}.{}", call.group, id.strip_prefix(&call.prefix).unwrap_or(id)),
            None => format!("children.{id}"),
        };
        // Groups have moved the entries, so a position would not be the one that its author can see.
        let title = Some((at, title)).filter(|_| !calls.written.is_empty());
        self.compiler.stand_in(call.map(|position| calls.scopes[position].clone()), title);
        let mut child = compile(self);
        self.compiler.stand_in(None, None);
        for position in calls.around(id).filter(|position| calls.written[*position].when.is_some()) {
            let place = Place::value(&FieldPath::keys(&["spec", "calls"]).join(position).join("when"));
            let Compiled { value: test, uses } = self.compiler.hidden_var(&calls.scopes[position].var(WHEN), &place);
            self.record(uses, false);
            // A group that is off has no use for its arguments, so its lists are not worked out.
            match child.for_each.take() {
                Some(list) => {
                    let otherwise = Box::new(Template::List(vec![]));
                    child.for_each = Some(Template::If { test, then: Box::new(list), otherwise });
                }
                None => child.when = Some(test.and(child.when.take())),
            }
        }
        child
    }
}
