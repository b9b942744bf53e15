//! The words and signs of expressions, as far as they can be read.

use std::ops::Range;

use minijinja::{
    machinery::{self, Token},
    syntax::SyntaxConfig,
};

use crate::template::{compile::unwrapped, text::SYNTAX};

const KEYWORDS: &str =
    "and elif else endfilter endfor endif endset endwith false filter for if in is none not null or set true with";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Bare,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Variable,
    Property,
    Function,
    Keyword,
    Text,
    Number,
    Operator,
}

impl Mode {
    pub fn syntax(self) -> SyntaxConfig {
        if self == Self::Text { SYNTAX.clone() } else { SyntaxConfig::default() }
    }
}

/// They end at the first that is malformed.
pub fn lex(source: &str, mode: Mode) -> Vec<(Token<'_>, Range<usize>)> {
    let tokens = machinery::tokenize(source, mode == Mode::Bare, mode.syntax()).map_while(Result::ok);
    tokens.map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize)).collect()
}

/// What to highlight in a bare expression, or in a string with `${{ }}`.
pub fn tokens(text: &str, is_bare: bool) -> Vec<(TokenKind, Range<usize>)> {
    let is_bare = is_bare && !text.trim_start().starts_with("${{");
    let ((source, offset), mode) = if is_bare { (unwrapped(text, 0), Mode::Bare) } else { ((text, 0), Mode::Text) };
    let all = lex(source, mode);
    let back = |index: usize, steps: usize| Some(&all.get(index.checked_sub(steps)?)?.0);
    let kinds = all.iter().enumerate().filter_map(|(index, (token, span))| {
        let is_called = matches!(all.get(index + 1), Some((Token::ParenOpen, _)));
        let kind = match (back(index, 2), back(index, 1), token) {
            (.., Token::TemplateData(_)) => return None,
            (_, Some(Token::Dot), Token::Ident(_)) if !is_called => TokenKind::Property,
            (.., Token::Ident(word)) if KEYWORDS.split(' ').any(|keyword| keyword == *word) => TokenKind::Keyword,
            (_, Some(Token::Pipe | Token::Ident("is")), Token::Ident(_))
            | (Some(Token::Ident("is")), Some(Token::Ident("not")), Token::Ident(_)) => TokenKind::Function,
            (.., Token::Ident(_)) if is_called => TokenKind::Function,
            (.., Token::Ident(_)) => TokenKind::Variable,
            (.., Token::Str(_) | Token::String(_)) => TokenKind::Text,
            (.., Token::Int(_) | Token::Int128(_) | Token::Float(_)) => TokenKind::Number,
            (.., Token::VariableStart | Token::VariableEnd | Token::BlockStart | Token::BlockEnd) => TokenKind::Keyword,
            _ => TokenKind::Operator,
        };
        Some((kind, offset + span.start..offset + span.end))
    });
    kinds.collect()
}
