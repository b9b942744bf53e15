//! The signature of the call that the cursor is in.

use gen_lsp_types as lsp;

use super::{
    buffer::Buffer,
    cursor::{self, PLACEHOLDER},
    workspace::Workspace,
};
use crate::{template::syntax::Role, typing::Meaning};

pub fn signature_help(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Option<lsp::SignatureHelp> {
    let typed = if buffer.text()[..offset].trim_end().ends_with(['(', ',', '=']) { PLACEHOLDER } else { "" };
    cursor::while_typing(workspace, buffer, (offset, typed), |project| {
        cursor::facts_at(project, buffer, offset).into_iter().find_map(|fact| {
            let Meaning::Arguments(role, signature, starts) = fact.meaning else { return None };
            if fact.at.span.start == offset || fact.at.span.end == offset && fact.at.text().ends_with(')') {
                return None;
            }
            let first = usize::from(role != Role::Function);
            let current = starts.iter().filter(|(start, _)| (fact.at.span.start..=offset).contains(start)).max();
            let current = current.map_or(first, |(_, position)| *position);
            let is_rest = signature.params.last().is_some_and(|last| last.takes_rest);
            let current = if is_rest { current.min(signature.params.len() - 1) } else { current.min(99) };
            let (label, mut searched) = (signature.label(role), 0);
            let parameters = signature.params.iter().skip(first).filter_map(|param| {
                searched = searched.max(label.find('(')?);
                let start = searched + label[searched..].find(&param.label())?;
                searched = start + param.label().len();
                let [start, end] = [start, searched].map(|byte| label[..byte].encode_utf16().count() as u32);
                let label = lsp::ParameterInformationLabel::Tuple((start, end));
                Some(lsp::ParameterInformation { label, documentation: None })
            });
            let information = lsp::SignatureInformation {
                parameters: Some(parameters.collect()),
                label,
                documentation: Some(lsp::Documentation::String(signature.description.into())),
                active_parameter: None,
            };
            let active_parameter = Some(lsp::ActiveParameter::Int(current.saturating_sub(first) as u32));
            Some(lsp::SignatureHelp { signatures: vec![information], active_signature: Some(0), active_parameter })
        })
    })
}
