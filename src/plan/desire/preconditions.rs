use crate::{
    model,
    plan::problem::{Class, Problem, Reason},
    program::Program,
    template::{Fault, Scope},
};

/// The preconditions that are not met. While there is one, children are only looked at.
#[derive(Default)]
pub struct Unmet {
    pub problems: Vec<Problem>,
    pub holds_status: bool,
}

pub fn check<'a>(program: &'a Program, scope: &Scope<'a>) -> Unmet {
    let mut unmet = Unmet::default();
    for precondition in &program.preconditions {
        let problem = match precondition.require.test(scope) {
            Ok(true) => continue,
            Ok(false) | Err(Fault::Missing { .. }) => {
                let reason = precondition.reason.text(scope).ok().filter(|reason| model::is_reason(reason));
                let message = precondition.message.text(scope).unwrap_or_else(|fault| fault.to_string());
                Problem::new(Class::Blocked, reason.map_or(Reason::PreconditionFailed, Reason::Custom), message)
            }
            Err(fault) => Problem::of_fault("a precondition", &fault, true),
        };
        unmet.problems.push(problem);
        unmet.holds_status |= precondition.hold_status;
    }
    unmet
}
