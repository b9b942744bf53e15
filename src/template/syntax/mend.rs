//! Parses what may be half typed. The grammar stays minijinja's: the text is cut at its mistake, and what is open
//! there is closed.

use std::{borrow::Cow, ops::Range};

use minijinja::{
    Error,
    machinery::{self, Token},
};

use super::{
    Statement, Syntax,
    lower::Lowering,
    tokens::{Mode, lex},
};
use crate::template::compile::{is_within_limits, unwrapped};

/// How often a string is cut, and how many of its pieces are tried.
const ATTEMPTS: usize = 6;

pub struct Parsed<T> {
    pub tree: T,
    /// It has a syntax error, so the tree is only a guess at what is meant.
    pub is_mended: bool,
}

/// A bare expression, with or without `${{ }}` around it, that starts at byte `from` of the string.
pub fn expression(text: &str, from: usize) -> Option<Parsed<Syntax>> {
    let (mut source, mut offset) = unwrapped(text, from);
    let unclosed = source.strip_prefix("${{");
    unclosed.inspect(|inner| (source, offset) = (inner, offset + 3));
    let parse = |source: &str| machinery::parse_expr(source).map(|tree| Lowering(offset).expr(&tree));
    let (tree, is_mended, _) = mended(source, Mode::Bare, parse)?;
    Some(Parsed { tree, is_mended: is_mended || unclosed.is_some() })
}

/// A string with `${{ }}` and `${% %}` in it.
pub fn text(text: &str) -> Parsed<Vec<Statement>> {
    let (mut parsed, mut start) = (Parsed { tree: vec![], is_mended: false }, 0);
    for _ in 0..ATTEMPTS {
        let parse = |source: &str| {
            machinery::parse(source, "", Mode::Text.syntax()).map(|tree| Lowering(start).statements(&[tree]))
        };
        let (tree, is_mended, length) = mended(&text[start..], Mode::Text, parse).unwrap_or((vec![], true, 1));
        parsed.is_mended |= is_mended;
        parsed.tree.extend(tree.into_iter().flat_map(|all| match all {
            Statement::Scoped(statements) => statements,
            other => vec![other],
        }));
        // What follows a mistake is read on its own.
        let end = text.ceil_char_boundary(start + length.max(1));
        let Some(next) = ["${{", "${%"].iter().filter_map(|opener| text[end..].find(opener)).min() else { break };
        start = end + next;
    }
    parsed
}

/// Also gives whether it had to be mended, and how much of it was used.
fn mended<T>(source: &str, mode: Mode, parse: impl Fn(&str) -> Result<T, Error>) -> Option<(T, bool, usize)> {
    if !is_within_limits(source, mode == Mode::Bare, mode.syntax()) {
        return None;
    }
    let (mut kept, mut attempt) = (source.len(), Cow::Borrowed(source));
    for round in 0..ATTEMPTS {
        let error = match parse(&attempt) {
            Ok(tree) => return Some((tree, round > 0, kept)),
            Err(error) => error,
        };
        let tokens = lex(&source[..kept], mode);
        if round > 0 {
            let last = tokens.last().map_or(0, |(_, span)| span.start);
            let at = error.range().map(|range| range.start).filter(|at| *at < kept);
            kept = source.floor_char_boundary(at.unwrap_or(last));
        }
        attempt = closed(&source[..kept], mode).into();
    }
    None
}

fn closed(source: &str, mode: Mode) -> String {
    let (mut source, mut tokens) = (source.to_owned(), lex(source, mode));
    // The tokens end before a string that is not closed.
    let rest = source[tokens.last().map_or(0, |(_, span)| span.end)..].trim_start();
    if let Some(quote) = rest.chars().next().filter(|first| ['\'', '"'].contains(first)) {
        let end = source.len() - rest.len() + rest.find([' ', '}', '\n']).unwrap_or(rest.len());
        source = format!("{}{quote}", &source[..end]);
        tokens = lex(&source, mode);
    }
    let closers = closers(&tokens).concat();
    source + &closers
}

/// What ends the brackets, the tag and the blocks that are open after these tokens.
fn closers(tokens: &[(Token<'_>, Range<usize>)]) -> Vec<String> {
    let mut open = vec![];
    for (index, (token, _)) in tokens.iter().enumerate() {
        match token {
            Token::ParenOpen => open.push(")".to_owned()),
            Token::BracketOpen => open.push("]".into()),
            Token::BraceOpen => open.push("}".into()),
            Token::VariableStart => open.push(" }}".into()),
            Token::BlockStart => {
                match tokens.get(index + 1) {
                    Some((Token::Ident(word @ ("if" | "for" | "with" | "filter")), _)) => {
                        open.push(format!("${{% end{word} %}}"))
                    }
                    Some((Token::Ident("endif" | "endfor" | "endwith" | "endfilter"), _)) => drop(open.pop()),
                    _ => {}
                }
                open.push(" %}".into());
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose | Token::VariableEnd | Token::BlockEnd => {
                open.pop();
            }
            _ => {}
        }
    }
    open.reverse();
    open
}
