//! What the server has warned of. None of it is an error.

use serde::Serialize;

use crate::model::ObjectRef;

/// One text, with all the objects that it was said of.
#[derive(Serialize)]
pub struct Warning {
    /// `None` for a warning about a read, which has no objects either.
    pub definition: Option<String>,
    pub message: String,
    pub objects: Vec<ObjectRef>,
}

impl Warning {
    pub fn line(&self) -> String {
        match &self.objects[..] {
            [] => self.message.clone(),
            [only] => format!("{only}: {}", self.message),
            [first, others @ ..] => format!("{first} and {} more: {}", others.len(), self.message),
        }
    }
}
