//! The rounds of a `$for`, and which of them `onError: Skip` goes on without.

use std::sync::Arc;

use super::{
    Fault, Gap, Scope, Template, loop_items,
    round::Round,
    tree::{Output, Visit},
};

/// Is in the scope while an argument is worked out that may hold a loop.
pub(super) const IN_ARGUMENT: &str = "$argument";

/// Whether so many failures, beside no success, are more likely the template's fault than each item's own.
pub fn is_total_failure(failed: usize, has_success: bool) -> bool {
    failed > 1 && !has_success
}

impl Template {
    pub(super) fn rounds<'a>(
        &'a self,
        scope: &Scope<'a>,
        output: Output,
        mut each: impl FnMut(&'a Self, &Scope<'a>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Self::For { names, list, body, skips_errors } = self else { return Ok(()) };
        let items: Arc<[_]> = loop_items(&list.evaluate(scope)?, scope.run).map_err(|fault| list.blame(fault))?.into();
        let in_round = |index: usize, each: &mut Visit<'a, '_>| {
            scope.run.steps((scope.len() + names.len()) / 4)?;
            let (item, mut inner) = (&items[index], scope.in_loop(index, &items));
            let unpacked = inner.unpack(names, item.clone()).map_err(|fault| list.blame(fault));
            let round = Round { list: Some(list), index, item, may_be_skipped: *skips_errors };
            unpacked.and_then(|()| each(body, &inner)).map_err(|fault| round.blame(fault, scope))
        };
        let skipped = if *skips_errors { try_out(scope, output, items.len(), in_round)? } else { vec![] };
        let mut others = (0..items.len()).filter(|index| skipped.binary_search(index).is_err());
        others.try_for_each(|index| in_round(index, &mut each))
    }
}

/// Runs each round for nothing, so that no failure leaves half of an item behind. Gives the numbers of those to skip.
fn try_out<'a>(
    scope: &Scope<'a>,
    output: Output,
    rounds: usize,
    in_round: impl Fn(usize, &mut Visit<'a, '_>) -> Result<(), Fault>,
) -> Result<Vec<usize>, Fault> {
    let (mut failed, mut has_success) = (vec![], false);
    for index in 0..rounds {
        let mut gap = None;
        let outcome = in_round(index, &mut |body, inner| {
            has_success |=
                gives_anything(body, inner, output).inspect_err(|_| gap = Some(Gap::of(body, inner, output)))?;
            Ok(())
        });
        match outcome {
            Ok(()) => {}
            Err(fault) if scope.may_skip(&fault) => failed.push((index, fault, gap.unwrap_or_else(Gap::unknown))),
            Err(fault) => return Err(fault),
        }
    }
    if is_total_failure(failed.len(), has_success) {
        return Err(failed.swap_remove(0).1);
    }
    let skipped = failed.iter().map(|(index, ..)| *index).collect();
    failed.into_iter().for_each(|(_, fault, gap)| scope.names.note_skip(fault, gap));
    Ok(skipped)
}

fn gives_anything<'a>(body: &'a Template, scope: &Scope<'a>, output: Output) -> Result<bool, Fault> {
    let mut has_item = false;
    match output {
        Output::Entries => has_item = body.render_as_map(scope)?.as_object().is_some_and(|map| !map.is_empty()),
        Output::Items => body.each_item(scope, &mut |item, inner| {
            has_item |= !item.render_with_nulls(inner)?.is_null();
            Ok(())
        })?,
    }
    Ok(has_item)
}

impl Gap {
    /// For a round that fails.
    fn of<'a>(body: &'a Template, scope: &Scope<'a>, output: Output) -> Self {
        let mut gap = Self::default();
        if let Output::Entries = output {
            gap.add_keys(body, scope);
        }
        // A library's template may make any key from its argument.
        gap.has_others |= scope.local(IN_ARGUMENT).is_some();
        gap
    }

    fn add_keys<'a>(&mut self, body: &'a Template, scope: &Scope<'a>) {
        match body {
            Template::Map { bases, entries } => {
                bases.iter().for_each(|base| self.add_keys(base, scope));
                for name in entries.iter().map(|entry| entry.name(scope)) {
                    self.has_others |= name.is_err();
                    self.keys.extend(name.into_iter().flatten());
                }
            }
            Template::If { test, then, otherwise } => {
                let taken = test.test(scope).ok();
                let branches = [(true, then), (false, otherwise)].into_iter();
                branches.filter(|(side, _)| taken != Some(!side)).for_each(|(_, branch)| self.add_keys(branch, scope));
            }
            Template::Call(call) => self.add_keys(&call.body, &call.enter(scope)),
            Template::For { body: inner, .. } => {
                let outcome = body.rounds(scope, Output::Entries, |body, scope| {
                    self.add_keys(body, scope);
                    Ok(())
                });
                // Without its list, the keys that do not read its item can still be told.
                outcome.unwrap_or_else(|_| self.add_keys(inner, scope));
            }
            Template::Literal(_) => {}
            Template::Value(_) | Template::Text(_) | Template::List(_) => self.has_others = true,
        }
    }
}

impl Scope<'_> {
    /// Whether the fault can be one item's own. What cannot be read, or fails for all alike, is not.
    pub fn may_skip(&self, fault: &Fault) -> bool {
        !matches!(fault, Fault::Unreadable { .. })
            && !self.run.is_spent()
            && !self.is_of_argument(fault)
            && self.names.may_skip(fault)
    }

    /// Reports an item that a loop goes on without.
    pub fn note_skip(&self, fault: Fault) {
        self.names.note_skip(fault, Gap::unknown());
    }
}
