//! Colours for the inside of expressions, which to YAML are only strings.

use gen_lsp_types as lsp;

use super::{
    buffer::Buffer,
    workspace::{Workspace, documents_of},
};
use crate::{
    definition::WrittenText,
    template::syntax,
    typing::{self, Meaning},
};

/// In the order of `syntax::TokenKind`.
pub const LEGEND: [&str; 7] = ["variable", "property", "function", "keyword", "string", "number", "operator"];

pub fn tokens(workspace: &Workspace, buffer: &Buffer) -> Vec<lsp::SemanticToken> {
    let files = workspace.files();
    let project = workspace.project(&files);
    let ours = documents_of(&files, buffer).filter(|it| project.is_ours(it));
    let mut facts: Vec<_> = ours.flat_map(|it| typing::facts(&project, it)).collect();
    facts.retain(|fact| matches!(fact.meaning, Meaning::Code { .. }) && fact.at.source.name == buffer.name());
    facts.sort_by_key(|fact| fact.at.span.start);
    facts.dedup_by_key(|fact| fact.at.span.start);
    let (mut tokens, mut last, mut done) = (vec![], lsp::Position::default(), 0);
    for fact in &facts {
        let Meaning::Code { text, is_bare } = &fact.meaning else { continue };
        let written = WrittenText::new(text, fact.at.text(), fact.at.clone());
        for (kind, span) in syntax::tokens(text, *is_bare) {
            let Some(at) = written.try_locate(&span).filter(|at| at.span.start >= done) else { continue };
            let lsp::Range { start, end } = buffer.range(&at.span);
            if start.line == end.line && start.character < end.character {
                tokens.push(lsp::SemanticToken {
                    delta_line: start.line - last.line,
                    delta_start: start.character - if start.line == last.line { last.character } else { 0 },
                    length: end.character - start.character,
                    token_type: kind as u32,
                    token_modifiers_bitset: 0,
                });
                (last, done) = (start, at.span.end);
            }
        }
    }
    tokens
}
