//! The calls of a library's templates and groups. Each call is followed into the library, with its own arguments.

use std::sync::Arc;

use super::{
    checker::Checker,
    facts::Usage,
    schema,
    scope::Scope,
    trees::Tree,
    types::{Field, Map, Origin, Sort, Type},
};
use crate::{
    definition::{Location, Role, Written},
    template::call,
};

const MAX_CALLS: usize = 16;

/// The key of a library's `spec` under which such pieces stand.
#[derive(Clone, Copy)]
pub enum Pieces {
    Templates,
    Groups,
}

impl Pieces {
    pub fn key(self) -> &'static str {
        if let Self::Templates = self { "templates" } else { "groups" }
    }
}

impl<'a> Checker<'a> {
    /// What the `$use` of this node names.
    pub fn piece(&self, node: Written<'_>, pieces: Pieces) -> Option<Written<'a>> {
        let (library, name) = node.text_of("$use").filter(|_| self.can_call)?.rsplit_once('.')?;
        self.project.library(library)?.written().at(&["spec", pieces.key(), name])
    }

    /// Notes a name of the form `LIBRARY.NAME`.
    pub fn mention_piece(&mut self, at: Location, name: &str, pieces: Pieces) {
        if self.facts.is_none() {
            return;
        }
        let all = self.pieces[pieces as usize].get_or_insert_with(|| {
            let fields = self.project.files.with_role(Role::Library).flat_map(|library| {
                let all = library.written().get("spec").into_iter().flat_map(|spec| spec.entries_of(pieces.key()));
                all.map(|piece| {
                    let params = piece.get("params").map_or_else(|| Map::default().into(), schema::params);
                    (format!("{}.{}", library.name(), piece.key()), Field::symbol(params, piece.key_location()))
                })
            });
            Map::new(Origin::Names, fields).into()
        });
        let all = all.clone();
        self.mention(at, name, &all, Usage::Word);
    }

    pub fn declared_params(&mut self, written: Option<Written<'_>>) -> Type {
        let Some(written) = written.filter(|written| written.is_map()) else {
            return Map { origin: Origin::Names, ..Map::default() }.into();
        };
        let at = written.location();
        self.params.entry((at.source.name.clone(), at.span.start)).or_insert_with(|| schema::params(written)).clone()
    }

    /// Checks the arguments under `with`, and gives the `params` that the piece sees.
    pub fn arguments(&mut self, with: Option<Written<'a>>, params: Option<Written<'a>>, scope: &Scope) -> Field {
        let declared = self.declared_params(params);
        let given = with.map(|with| self.template(with, scope)).unwrap_or(Type::None);
        with.inspect(|with| self.land(&given, &declared, &with.location(), true));
        let Type::Map(declared) = declared else { return Field::default() };
        let mut params = Map::clone(&declared);
        self.spend(params.fields.len());
        for (name, param) in &mut params.fields {
            let Some(argument) = given.field(name).filter(|argument| !matches!(argument.of, Type::None)) else {
                continue;
            };
            // Where the declared type says little, the argument's tells more. Another call may take another branch.
            let is_vague = match &param.of {
                Type::Map(map) => map.fields.is_empty() && map.values().is_partly_unknown(),
                Type::List(item) => item.is_partly_unknown() || item.maps().any(|map| map.fields.is_empty()),
                other => {
                    matches!(other, Type::Unknown) || matches!((other, &argument.of), (Type::Text, Type::Literal(_)))
                }
            };
            let of = if is_vague { argument.of.clone().or(Type::Unknown) } else { param.of.clone() };
            let may_stall = param.may_stall && argument.of.may_be(Sort::None) && !argument.of.is_partly_unknown();
            *param = Arc::new(Field { of, may_stall, ..Field::clone(param) });
        }
        Field::described(params.into(), "The arguments of the call.")
    }

    /// Follows the `$use` of a node, unless it leads nowhere or in a circle. The work gets the piece and its scope.
    pub fn follow<T>(
        &mut self,
        node: Written<'a>,
        pieces: Pieces,
        scope: &Scope,
        work: impl FnOnce(&mut Self, Written<'a>, Scope) -> T,
    ) -> Option<T> {
        let (name, piece) = (node.get("$use")?, self.piece(node, pieces));
        self.mention_piece(name.location(), name.text().unwrap_or_default(), pieces);
        let params = self.arguments(node.get(call::WITH), piece.and_then(|piece| piece.get("params")), scope);
        let piece = piece.filter(|_| self.calls.len() < MAX_CALLS && !self.calls.contains(&name.location()))?;
        self.pass_through(&name.location());
        self.calls.push(name.location());
        let result = work(self, piece, Scope::empty().with("params", params));
        self.calls.pop();
        Some(result)
    }

    pub fn use_template(&mut self, node: Written<'a>, scope: &Scope) -> Tree {
        let body = |this: &mut Self, piece: Written<'a>, inner| Some(this.tree(piece.get("template")?, &inner));
        self.follow(node, Pieces::Templates, scope, body).flatten().unwrap_or_default()
    }

    /// For the form that `evenkeel build` prints.
    pub fn built_call(&mut self, node: Written<'a>, scope: &Scope) -> Tree {
        let params = self.arguments(node.get(call::WITH), node.get(call::PARAMS), scope);
        node.get(call::BODY).map(|body| self.tree(body, &scope.with("params", params))).unwrap_or_default()
    }
}
