use crate::{model::Object, template::Dynamic};

/// The objects behind `inputs.<id>` or `children.<id>`. Unlike a template's value, it is cheap to compare.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    One(Object),
    /// An item of an input's `forEach` whose object does not exist.
    Nothing,
    Many(Vec<Found>),
}

impl Found {
    pub fn to_dynamic(&self, show: &dyn Fn(&Object) -> Dynamic) -> Dynamic {
        match self {
            Self::One(object) => show(object),
            Self::Nothing => Dynamic::from(()),
            Self::Many(parts) => parts.iter().map(|part| part.to_dynamic(show)).collect(),
        }
    }
}

impl FromIterator<Object> for Found {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        Self::Many(objects.into_iter().map(Self::One).collect())
    }
}
