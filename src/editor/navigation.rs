//! From a name to where it is declared, and to all that names the same.

use std::collections::HashMap;

use gen_lsp_types as lsp;

use super::{buffer::Buffer, cursor, workspace::Workspace};
use crate::{
    definition::{Document, Location, Role},
    typing::{self, Fact, Field, Meaning, Project},
};

/// What the name at the cursor stands for.
pub struct Symbol {
    /// As it is declared. A mention may have more in front, as `LIBRARY.NAME` does.
    pub name: String,
    pub declared: Location,
    pub is_renamable: bool,
    pub at_cursor: Location,
}

#[derive(Default)]
pub struct Uses {
    pub mentions: Vec<Location>,
    /// How often the analysis has come to each mention, by its file and its start.
    pub visits: HashMap<(String, usize), usize>,
    /// The places that may depend on its name without being a mention of it alone, each with how.
    pub hazards: Vec<(Location, &'static str)>,
}

pub fn symbols_at(project: &Project<'_>, buffer: &Buffer, offset: usize) -> Vec<Symbol> {
    let mut symbols = Vec::<Symbol>::new();
    for fact in cursor::word_at(project, buffer, offset) {
        let Meaning::Name(mention) = &fact.meaning else { continue };
        for field in mention.among.maps().filter_map(|map| map.fields.get(&mention.name)) {
            let Some(declared) = field.declared.clone().filter(|at| symbols.iter().all(|known| known.declared != *at))
            else {
                continue;
            };
            let name = declared.text().trim_matches(['"', '\'']).to_owned();
            let at_cursor = fact.at.find(&name).unwrap_or_else(|| fact.at.clone());
            symbols.push(Symbol { name, declared, is_renamable: field.is_symbol, at_cursor });
        }
    }
    symbols
}

pub fn uses(project: &Project<'_>, symbol: &Symbol) -> Uses {
    let mut uses = Uses::default();
    let is_it = |field: &Field| field.declared.as_ref() == Some(&symbol.declared);
    // A definition may use a whole map of a library or of a parent without spelling the name.
    let may_use = |it: &&Document| it.role == Role::Reconciler || it.source.text.contains(&symbol.name);
    let documents = project.files.documents.iter().filter(may_use).filter(|it| project.is_ours(it));
    for Fact { at, meaning } in documents.flat_map(|it| typing::facts(project, it)) {
        match meaning {
            Meaning::Name(mention) if mention.declarations().any(|at| *at == symbol.declared) => {
                let Some(word) = at.find(&symbol.name) else { continue };
                if mention.among.maps().filter_map(|map| map.fields.get(&mention.name)).any(|field| !is_it(field)) {
                    uses.hazards.push((at, "also reads it from another map"));
                }
                *uses.visits.entry((word.source.name.clone(), word.span.start)).or_default() += 1;
                uses.mentions.push(word);
            }
            Meaning::ComputedKey(of) if of.maps().flat_map(|map| map.fields.values()).any(|field| is_it(field)) => {
                uses.hazards.push((at, "may read it by a computed key"))
            }
            Meaning::UsedWhole(of) if of.holds(&is_it) => uses.hazards.push((at, "uses a whole map that has it")),
            _ => {}
        }
    }
    uses.mentions.extend(symbol.declared.find(&symbol.name));
    uses.mentions.sort_by_key(|at| (at.source.name.clone(), at.span.start));
    uses.mentions.dedup();
    uses
}

pub fn definition(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Vec<lsp::Location> {
    let files = workspace.files();
    let symbols = symbols_at(&workspace.project(&files), buffer, offset);
    symbols.iter().filter_map(|symbol| workspace.location(&symbol.declared)).collect()
}

pub fn references(workspace: &Workspace, buffer: &Buffer, offset: usize, with_declaration: bool) -> Vec<lsp::Location> {
    let files = workspace.files();
    let project = workspace.project(&files);
    let all = symbols_at(&project, buffer, offset).into_iter().flat_map(|symbol| {
        let declared = symbol.declared.find(&symbol.name).filter(|_| !with_declaration);
        uses(&project, &symbol).mentions.into_iter().filter(move |at| Some(at) != declared.as_ref())
    });
    all.filter_map(|at| workspace.location(&at)).collect()
}
