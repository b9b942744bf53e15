//! The outline of a file: each document with its fields, inputs, vars, children and so on.

use gen_lsp_types::{self as lsp, SymbolKind as Kind};

use super::{
    buffer::Buffer,
    workspace::{Workspace, documents_of},
};
use crate::definition::{Role, Written};

const SECTIONS: [(&[&str], Kind); 15] = [
    (&["parent", "crd", "fields"], Kind::Field),
    (&["parent", "crd", "spec", "properties"], Kind::Field),
    (&["parent", "crd", "statusFields"], Kind::Field),
    (&["parent", "crd", "types"], Kind::Struct),
    (&["files"], Kind::File),
    (&["inputs"], Kind::Interface),
    (&["vars"], Kind::Variable),
    (&["params"], Kind::Property),
    (&["children"], Kind::Object),
    (&["beforeDelete"], Kind::Object),
    (&["status", "fields"], Kind::Property),
    (&["status", "conditions"], Kind::Event),
    (&["templates"], Kind::Function),
    (&["groups"], Kind::Module),
    (&["steps"], Kind::Method),
];

pub fn outline(workspace: &Workspace, buffer: &Buffer) -> Vec<lsp::DocumentSymbol> {
    let files = workspace.files();
    let project = workspace.project(&files);
    let symbols = documents_of(&files, buffer).filter(|it| project.is_ours(it)).map(|document| {
        let root = document.written();
        let inner = root.get("spec").filter(|_| document.role != Role::Object);
        let inner = inner.map(|spec| sections(buffer, spec)).unwrap_or_default();
        symbol(buffer, root, (document.name(), root.text_of("kind")), Kind::Class, inner)
    });
    symbols.collect()
}

fn sections(buffer: &Buffer, holder: Written<'_>) -> Vec<lsp::DocumentSymbol> {
    let sections = SECTIONS.iter().filter_map(|(keys, kind)| {
        let section = holder.at(keys)?;
        let named = section.entries().map(|entry| {
            let inner = if matches!(kind, Kind::Function | Kind::Module) { sections(buffer, entry) } else { vec![] };
            symbol(buffer, entry, (entry.key(), None), *kind, inner)
        });
        let listed = section.items().enumerate().map(|(index, item)| {
            let name = ["id", "$use", "type", "name"].iter().find_map(|key| item.text_of(key));
            let detail = item.get("object").unwrap_or(item).text_of("kind");
            symbol(buffer, item, (name.unwrap_or(&(index + 1).to_string()), detail), *kind, vec![])
        });
        Some(symbol(buffer, section, (&keys.join("."), None), Kind::Namespace, named.chain(listed).collect()))
    });
    sections.collect()
}

#[expect(deprecated, reason = "the protocol's type has no default")]
fn symbol(
    buffer: &Buffer,
    node: Written<'_>,
    (name, detail): (&str, Option<&str>),
    kind: Kind,
    mut inner: Vec<lsp::DocumentSymbol>,
) -> lsp::DocumentSymbol {
    inner.sort_by_key(|one| (one.range.start.line, one.range.start.character));
    lsp::DocumentSymbol {
        // Editors refuse an empty one.
        name: if name.trim().is_empty() { "(unnamed)" } else { name }.to_owned(),
        detail: detail.map(str::to_owned),
        kind,
        tags: None,
        deprecated: None,
        range: buffer.range(&node.extent().span),
        selection_range: buffer.range(&node.key_location().span),
        children: Some(inner),
    }
}
