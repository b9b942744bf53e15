//! What can be typed at the cursor.

use std::ops::Range;

use gen_lsp_types::{self as lsp, CompletionItemKind as Kind};

use super::{
    buffer::Buffer,
    cursor::{self, PLACEHOLDER},
    mend,
    workspace::Workspace,
};
use crate::{
    definition::yaml,
    model::names::{self, is_identifier},
    template::syntax::{self, Role},
    typing::{Fact, Field, Meaning, Mention, Project, Signature, Sort, Type, Usage},
};

pub fn complete(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Option<Vec<lsp::CompletionItem>> {
    first_line(buffer, offset).or_else(|| in_document(workspace, buffer, offset))
}

/// Until this is typed, nothing says that a new file is ours.
fn first_line(buffer: &Buffer, offset: usize) -> Option<Vec<lsp::CompletionItem>> {
    let line = mend::line_at(buffer.text(), offset);
    let typed = buffer.text()[line.clone()].strip_prefix("apiVersion: ")?;
    let mut offer = Offer { buffer, word: line.end - typed.len()..line.end, is_quoted: false, items: vec![] };
    offer.push(names::API_VERSION, names::API_VERSION.into(), Kind::Class);
    (typed.len() > 1 && names::API_VERSION.starts_with(typed) && offset == line.end).then_some(offer.items)
}

fn in_document(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Option<Vec<lsp::CompletionItem>> {
    cursor::while_typing(workspace, buffer, (offset, PLACEHOLDER), |project| {
        let facts = cursor::word_at(project, buffer, offset);
        let mut offer = Offer::new(buffer, offset, facts.first()?)?;
        facts.iter().for_each(|fact| offer.add(fact, project));
        offer.items.sort_by(|one, other| one.label.cmp(&other.label));
        offer.items.dedup_by(|one, other| one.label == other.label);
        Some(offer.items).filter(|items| !items.is_empty())
    })
}

struct Offer<'b> {
    buffer: &'b Buffer,
    /// What a choice replaces.
    word: Range<usize>,
    is_quoted: bool,
    items: Vec<lsp::CompletionItem>,
}

impl<'b> Offer<'b> {
    fn new(buffer: &'b Buffer, offset: usize, fact: &Fact) -> Option<Self> {
        let is_quoted = fact.at.text().starts_with(['"', '\'']);
        let start = fact.at.span.start + usize::from(is_quoted);
        let rest = buffer.text().get(offset..)?;
        let rest = rest.find(|c: char| !c.is_alphanumeric() && !"_-/.".contains(c)).unwrap_or(rest.len());
        let word = start..(offset + rest).min(fact.at.span.end.saturating_sub(PLACEHOLDER.len())).max(offset);
        let typed = buffer.text().get(start..offset)?;
        (!typed.contains(['\n', '{'])).then_some(Self { buffer, word, is_quoted, items: vec![] })
    }

    fn push(&mut self, label: &str, text: String, kind: Kind) -> &mut lsp::CompletionItem {
        let edit = lsp::TextEdit { range: self.buffer.range(&self.word), new_text: text };
        let text_edit = Some(lsp::CompletionItemTextEdit::TextEdit(edit));
        self.items.push_mut(lsp::CompletionItem {
            label: label.into(),
            kind: Some(kind),
            text_edit,
            ..Default::default()
        })
    }

    fn field(&mut self, name: &str, text: String, kind: Kind, field: &Field) -> &mut lsp::CompletionItem {
        let item = self.push(name, text, kind);
        item.detail = Some(field.of.notation(1)).filter(|_| !matches!(field.of, Type::Unknown));
        item.documentation = field.description.as_deref().map(|text| lsp::Documentation::String(text.into()));
        item.sort_text = Some(format!("{}{name}", u8::from(!field.is_required)));
        item
    }

    /// A string as YAML must have it here.
    fn scalar(&self, text: &str) -> String {
        if self.is_quoted { text.to_owned() } else { yaml::to_string(&text).trim_end().to_owned() }
    }

    fn add(&mut self, fact: &Fact, project: &Project<'_>) {
        match &fact.meaning {
            Meaning::Name(mention) => self.names(mention),
            Meaning::Value(wanted) => self.values(wanted),
            Meaning::Operation { role, .. } => self.operations(*role, |_| true),
            Meaning::KindPart { is_version, other } => {
                let Some(document) = cursor::document_at(project, self.buffer, self.word.start) else { return };
                let all = project.kinds(document).into_iter();
                let all: Vec<_> =
                    all.map(|(version, kind)| if *is_version { (version, kind) } else { (kind, version) }).collect();
                let goes_with_other = |(_, its): &&(String, String)| other.as_ref() == Some(its);
                let is_narrowed = all.iter().any(|pair| goes_with_other(&pair));
                for (name, its) in all.iter().filter(|pair| !is_narrowed || goes_with_other(pair)) {
                    self.push(name, name.clone(), Kind::Class).detail = (!is_version).then(|| its.clone());
                }
            }
            Meaning::Arguments(..) | Meaning::ComputedKey(_) | Meaning::UsedWhole(_) | Meaning::Code { .. } => {}
        }
    }

    fn names(&mut self, Mention { name: typed, among, usage, .. }: &Mention) {
        // A name that is being declared is among them itself, and nothing completes it.
        if among.field(typed).is_some() {
            return;
        }
        let fields = among.maps().flat_map(|map| &map.fields);
        for (name, field) in fields {
            match usage {
                Usage::Key(beside) if beside.fields.contains_key(name) => {}
                Usage::Key(_) => self.key(name, field),
                Usage::Root => _ = self.field(name, name.clone(), Kind::Variable, field),
                Usage::Dot if !is_identifier(name) => self.in_brackets(name, field),
                Usage::Dot | Usage::Word => _ = self.field(name, name.clone(), Kind::Field, field),
            }
        }
        match usage {
            Usage::Root => self.operations(Role::Function, |_| true),
            Usage::Dot if !among.is_partly_unknown() => {
                let is_open = among.maps().any(|map| map.fields.is_empty() && !map.origin.holds_names());
                let applies = |sort: &Sort| if *sort == Sort::Map { is_open } else { among.may_be(*sort) };
                self.operations(Role::Method, |method| method.params[0].sorts.iter().any(applies));
            }
            _ => {}
        }
    }

    fn key(&mut self, name: &str, field: &Field) {
        let has_colon = self.is_quoted || self.buffer.text()[self.word.end..].starts_with(':');
        let is_block = !field.of.may_be_any(&Sort::PRINTABLE);
        let colon = if has_colon {
            ""
        } else if is_block {
            ":"
        } else {
            ": "
        };
        self.field(name, format!("{}{colon}", self.scalar(name)), Kind::Property, field);
    }

    /// A key such as `app.kubernetes.io/name` takes the place of the dot too.
    fn in_brackets(&mut self, name: &str, field: &Field) {
        if self.buffer.text()[..self.word.start].ends_with('.') {
            self.word.start -= 1;
            let text = self.buffer.subscript(self.word.start, name);
            self.field(name, text, Kind::Field, field).filter_text = Some(format!(".{name}"));
            self.word.start += 1;
        }
    }

    fn values(&mut self, wanted: &Type) {
        for one in wanted.alternatives() {
            match one {
                Type::Choice(choices) => choices.values.iter().for_each(|(name, description)| {
                    let documentation = description.as_deref().map(|text| lsp::Documentation::String(text.into()));
                    self.push(name, self.scalar(name), Kind::EnumMember).documentation = documentation;
                }),
                Type::Boolean if !self.is_quoted => {
                    ["true", "false"].into_iter().for_each(|word| _ = self.push(word, word.into(), Kind::Keyword))
                }
                _ => {}
            }
        }
    }

    fn operations(&mut self, role: Role, applies: impl Fn(&Signature) -> bool) {
        for signature in
            syntax::operations(role).filter_map(|name| Signature::find(role, name)).filter(|it| applies(it))
        {
            let kind = if role == Role::Method { Kind::Method } else { Kind::Function };
            let item = self.push(signature.name, signature.name.into(), kind);
            item.detail = Some(signature.label(role));
            item.documentation = Some(lsp::Documentation::String(signature.description.into()));
            item.sort_text = Some(format!("2{}", signature.name));
        }
    }
}
