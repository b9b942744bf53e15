//! What the analysis has learnt about each place, kept for an editor.

use std::sync::Arc;

use super::{
    signatures::Signature,
    types::{Field, Map, Slot, Type},
};
use crate::{definition::Location, template::syntax::Role};

/// A place in a var or a library has one for each use.
#[derive(Debug)]
pub struct Fact {
    pub at: Location,
    pub meaning: Meaning,
}

#[derive(Debug)]
pub enum Meaning {
    Name(Mention),
    /// A scalar, and the type that its place takes.
    Value(Type),
    /// The value of `apiVersion` or `kind`, with what stands under the other of the two keys.
    KindPart {
        is_version: bool,
        other: Option<String>,
    },
    /// The name of a helper, a filter, a test or a method, and the call that it is the name of.
    Operation {
        role: Role,
        signature: Option<&'static Signature>,
        call: Option<Slot>,
    },
    /// The brackets of a call, with the start of each argument and its position among the params.
    Arguments(Role, &'static Signature, Vec<(usize, usize)>),
    /// A key of such a map that is only known at run time.
    ComputedKey(Type),
    /// A value is rendered, merged or handed to a helper as it is, so the names of its keys matter at every level.
    UsedWhole(Type),
    /// A string with expressions in it.
    Code {
        text: String,
        is_bare: bool,
    },
}

#[derive(Debug)]
pub struct Mention {
    pub name: String,
    /// The map whose key it is, or should be.
    pub among: Type,
    pub usage: Usage,
    pub of: Type,
    /// The expression that ends with it, if that has a value of its own.
    pub read: Option<Location>,
}

#[derive(Debug)]
pub enum Usage {
    /// A key in YAML, with the map that it is written in.
    Key(Arc<Map>),
    /// The first name of a read.
    Root,
    /// After a dot.
    Dot,
    /// Within a string, or as all of one.
    Word,
}

impl Mention {
    pub fn field(&self) -> Option<&Arc<Field>> {
        self.among.field(&self.name)
    }

    /// Where it is declared. It may be a field of several maps.
    pub fn declarations(&self) -> impl Iterator<Item = &Location> {
        self.among.maps().filter_map(|map| map.fields.get(&self.name)?.declared.as_ref())
    }
}
