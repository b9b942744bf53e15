use crate::{
    model::{Cause, Failure},
    plan::{
        problem::{Class, Problem, Reason},
        remove::{Deletion, Method, Removal},
        write::{Aim, Op, Target, Write},
    },
};

/// One request for a driver to send.
#[derive(Clone, Debug)]
pub enum Action {
    Write(Write),
    Remove(Removal),
}

/// What goes over the wire.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Write(&'a Op),
    Delete(&'a Deletion),
}

impl Action {
    pub fn target(&self) -> &Target {
        match self {
            Self::Write(write) => &write.target,
            Self::Remove(removal) => removal.target(),
        }
    }

    pub fn aim(&self) -> &Aim {
        match self {
            Self::Write(write) => &write.aim,
            Self::Remove(removal) => removal.aim(),
        }
    }

    pub fn removal(&self) -> Option<&Removal> {
        if let Self::Remove(removal) = self { Some(removal) } else { None }
    }

    pub fn request(&self) -> Request<'_> {
        match self {
            Self::Write(write) => Request::Write(&write.op),
            Self::Remove(removal) => match removal.method() {
                Method::Delete(deletion) | Method::Replace(deletion, _) => Request::Delete(deletion),
                Method::Withdraw(op) | Method::HandOver(op) | Method::Unblock(op) => Request::Write(op),
            },
        }
    }

    pub fn is_status(&self) -> bool {
        matches!(self.request(), Request::Write(Op::Status(_) | Op::ClaimStatus(_)))
    }

    pub fn is_trial(&self) -> bool {
        matches!(self.request(), Request::Write(Op::Trial(_)))
    }

    pub fn verb(&self) -> &'static str {
        match (self.removal().map(Removal::method), self.request()) {
            (Some(Method::Replace(..)), _) => "replace",
            (_, Request::Delete(_)) => "delete",
            (_, Request::Write(op)) => op.verb(),
        }
    }

    /// kubectl's word for the result, where it has one.
    pub fn past_tense(&self) -> &'static str {
        match (self.removal().map(Removal::method), self.request()) {
            (Some(Method::Withdraw(_)), _) => "patch withdrawn",
            (Some(Method::HandOver(_)), _) => "handed over",
            (_, Request::Delete(_)) => "deleted",
            (_, Request::Write(op)) => op.past_tense(),
        }
    }

    pub(super) fn problem(&self, failure: &Failure) -> Problem {
        let reason = match failure.cause {
            _ if matches!(self.removal().map(Removal::method), Some(Method::Delete(_))) => Reason::DeleteFailed,
            Cause::Forbidden | Cause::Unauthorized => Reason::Forbidden,
            Cause::Invalid => Reason::Invalid,
            Cause::Immutable => Reason::Immutable,
            Cause::NamespaceMissing => Reason::NamespaceMissing,
            Cause::NamespaceTerminating => Reason::NamespaceTerminating,
            Cause::NotServed => Reason::KindNotServed,
            _ => Reason::ApplyFailed,
        };
        let mut message = format!("cannot {} {}: {failure}", self.verb(), self.target().object);
        if let Some(rivals) = self.aim().rivals.as_ref().filter(|rivals| !rivals.is_empty() && failure.needs_a_person())
        {
            message += &format!(" (after a change by {})", rivals.join(", "));
        }
        if matches!(self.removal().map(Removal::method), Some(Method::Withdraw(_))) && failure.needs_a_person() {
            message += " (`onDelete: Orphan` would leave the patch in place)";
        }
        Problem::new(if failure.is_final() { Class::Stalled } else { Class::Error }, reason, message)
    }
}
