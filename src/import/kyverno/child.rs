//! What a policy generates, in either of its formats.

use crate::{definition::Location, import::expr::Expr, model::KindName};

pub enum Content {
    /// What is written out. The entry's kind, name and namespace win over any in it.
    Data(Expr),
    /// An object from the cluster.
    CopyOf(Expr),
}

/// Where a copy comes from.
pub struct Source {
    pub namespace: Option<Expr>,
    /// Whether the copy has the source's name.
    pub has_same_name: Expr,
}

pub struct Child {
    pub at: Location,
    pub id: String,
    pub when: Expr,
    pub for_each: Option<Expr>,
    pub is_synchronised: bool,
    pub kind: KindName,
    pub namespace: Option<Expr>,
    pub name: Expr,
    pub content: Content,
    pub source: Option<Source>,
}
