//! Strings with `${{ }}` and `${% %}` in them.

use std::sync::LazyLock;

use minijinja::{
    Value,
    machinery::{self, ast},
    syntax::SyntaxConfig,
};

use super::{
    Compiler, Expr, Fault, Run, Scope, analysis::Origin, loop_items, measure, rewrite::BLOCK_BODY, round::Round,
    scalar_text,
};
use crate::definition::{Finding, Level, Place, yaml};

const MAX_TEXT_BYTES: usize = 4 << 20;

pub(super) static SYNTAX: LazyLock<SyntaxConfig> = LazyLock::new(|| {
    SyntaxConfig::builder()
        .variable_delimiters("${{", "}}")
        .block_delimiters("${%", "%}")
        // minijinja cannot do without comments, so they get delimiters that no text holds.
        .comment_delimiters("$\u{0}\u{ffff}", "\u{ffff}\u{0}")
        .keep_trailing_newline(true)
        .build()
        .unwrap_or_default()
});

#[derive(Debug)]
pub enum Piece {
    Raw(String),
    Emit(Expr),
    /// `${{ a if b }}`, which prints nothing for `none`.
    EmitIfAny(Expr),
    If(Expr, Vec<Piece>, Vec<Piece>),
    For {
        names: Vec<String>,
        list: Expr,
        filter: Option<Expr>,
        body: Vec<Piece>,
        otherwise: Vec<Piece>,
    },
    Set(Vec<String>, Expr),
    /// Renders the body and binds its text.
    Capture(Vec<String>, Vec<Piece>),
    Scoped(Vec<Piece>),
}

pub(super) enum Parsed {
    Plain,
    /// Exactly one `${{ }}`.
    Lone(Expr),
    Pieces(Vec<Piece>),
}

impl Compiler {
    pub(super) fn text(&mut self, text: &str, place: &Place) -> Parsed {
        self.look_for_other_syntaxes(text, place);
        if !super::is_template(text) {
            return Parsed::Plain;
        }
        let origin = Origin { place, source: text, offset: 0 };
        if !self.is_short_enough(origin, false, SYNTAX.clone()) {
            return Parsed::Lone(Self::broken(place));
        }
        let parsed = match machinery::parse(text, "", SYNTAX.clone()) {
            Ok(parsed) => parsed,
            Err(error) => {
                self.syntax_error(&error, origin);
                return Parsed::Lone(Self::broken(place));
            }
        };
        let ast::Stmt::Template(parsed) = &parsed else { return Parsed::Lone(Self::broken(place)) };
        let is_blank =
            |statement: &&ast::Stmt<'_>| matches!(statement, ast::Stmt::EmitRaw(raw) if raw.raw.trim().is_empty());
        match parsed.children.iter().filter(|statement| !is_blank(statement)).collect::<Vec<_>>()[..] {
            [ast::Stmt::EmitExpr(only)] => Parsed::Lone(self.lower(&only.expr, origin)),
            _ => Parsed::Pieces(self.scoped(&parsed.children, origin)),
        }
    }

    /// `{{ $labels.x }}` and `${VAR}` pass through, but not with one of our own names in them.
    fn look_for_other_syntaxes(&mut self, text: &str, place: &Place) {
        const NAMES: [&str; 6] = ["parent.", "inputs.", "children.", "vars.", "item.", "schema.spec."];
        let starts = |marker| text.match_indices(marker).map(|(start, _)| start).collect::<Vec<_>>();
        let (raws, ends) = (starts("${% raw"), starts("endraw %}"));
        let last_before =
            |starts: &[usize], end| starts[..starts.partition_point(|start| *start < end)].last().copied();
        for (start, opening) in text.match_indices("{{").chain(text.match_indices("${")) {
            let (before, rest) = (&text[..start], text[start + 2..].trim_start_matches([' ', '-']));
            let in_raw = last_before(&ends, start) < last_before(&raws, start);
            let is_ours = NAMES.iter().any(|name| rest.trim_start_matches('.').starts_with(name));
            let is_helms = rest.starts_with(".Values.") || rest.starts_with(".Release.");
            if (is_ours || is_helms) && !before.ends_with('$') && !in_raw {
                let finding = Finding::error(place.within(start..start + 2), format!("`{opening}` is left as text"));
                self.findings.push(finding.level(Level::Suspect).hint(yaml::HELM_HINT));
            }
        }
    }

    fn scoped(&mut self, body: &[ast::Stmt<'_>], origin: Origin<'_>) -> Vec<Piece> {
        self.block(|compiler| compiler.pieces(body, origin))
    }

    fn pieces(&mut self, statements: &[ast::Stmt<'_>], origin: Origin<'_>) -> Vec<Piece> {
        statements.iter().filter_map(|statement| self.piece(statement, origin)).collect()
    }

    fn piece(&mut self, statement: &ast::Stmt<'_>, origin: Origin<'_>) -> Option<Piece> {
        Some(match statement {
            ast::Stmt::EmitRaw(raw) => Piece::Raw(raw.raw.to_owned()),
            ast::Stmt::EmitExpr(emit) => match &emit.expr {
                ast::Expr::IfExpr(choice) if choice.false_expr.is_none() => {
                    Piece::EmitIfAny(self.lower(&emit.expr, origin))
                }
                expr => Piece::Emit(self.lower(expr, origin)),
            },
            ast::Stmt::IfCond(choice) => Piece::If(
                self.lower(&choice.expr, origin),
                self.pieces(&choice.true_body, origin),
                self.pieces(&choice.false_body, origin),
            ),
            ast::Stmt::ForLoop(repeat) if !repeat.recursive => {
                let list = self.lower(&repeat.iter, origin);
                let (names, filter, body) = self.block(|compiler| {
                    let names = compiler.declare(&repeat.target, origin);
                    let filter = repeat.filter_expr.as_ref().map(|filter| compiler.lower(filter, origin));
                    compiler.bind("loop");
                    (names, filter, compiler.pieces(&repeat.body, origin))
                });
                Piece::For { names, list, filter, body, otherwise: self.scoped(&repeat.else_body, origin) }
            }
            ast::Stmt::Set(set) => self.assignment(&set.target, &set.expr, origin),
            ast::Stmt::SetBlock(set) => {
                let body = self.filtered(&set.body, set.filter.as_ref(), origin);
                Piece::Capture(self.declare(&set.target, origin), body)
            }
            ast::Stmt::FilterBlock(block) => Piece::Scoped(self.filtered(&block.body, Some(&block.filter), origin)),
            ast::Stmt::WithBlock(block) => self.block(|compiler| {
                let mut pieces: Vec<_> = block
                    .assignments
                    .iter()
                    .map(|(target, value)| compiler.assignment(target, value, origin))
                    .collect();
                pieces.extend(compiler.pieces(&block.body, origin));
                Piece::Scoped(pieces)
            }),
            _ => {
                let finding = Finding::error(origin.place.clone(), "this statement is not supported");
                self.findings.push(finding.hint("the statements are `if`, `for`, `set`, `with`, `filter` and `raw`"));
                return None;
            }
        })
    }

    fn assignment(&mut self, target: &ast::Expr<'_>, value: &ast::Expr<'_>, origin: Origin<'_>) -> Piece {
        let value = self.lower(value, origin);
        Piece::Set(self.declare(target, origin), value)
    }

    fn filtered(&mut self, body: &[ast::Stmt<'_>], filter: Option<&ast::Expr<'_>>, origin: Origin<'_>) -> Vec<Piece> {
        let body = self.scoped(body, origin);
        let Some(filter) = filter else { return body };
        vec![Piece::Capture(vec![BLOCK_BODY.into()], body), Piece::Emit(self.lower(filter, origin))]
    }

    fn declare(&mut self, target: &ast::Expr<'_>, origin: Origin<'_>) -> Vec<String> {
        let parts = match target {
            ast::Expr::List(list) => &list.items[..],
            ast::Expr::Tuple(tuple) => &tuple.items[..],
            single => std::slice::from_ref(single),
        };
        let mut names = vec![];
        for part in parts {
            match part {
                ast::Expr::Var(var) => names.push(var.id.to_owned()),
                other => self.findings.push(Finding::error(origin.span(other.span()), "only a plain name can be set")),
            }
        }
        names.iter().for_each(|name| self.bind(name));
        names
    }
}

pub fn render<'a>(pieces: &'a [Piece], scope: &Scope<'a>) -> Result<String, Fault> {
    let mut text = String::new();
    write_scoped(pieces, scope, &mut text)?;
    scope.run.hold(text.len())?;
    Ok(text)
}

/// What the pieces bind or make is gone afterwards.
fn write_scoped<'a>(pieces: &'a [Piece], scope: &Scope<'a>, text: &mut String) -> Result<(), Fault> {
    let _scratch = scope.run.scratch();
    scope.run.steps(scope.len() / 4)?;
    write(pieces, &mut scope.clone(), text)
}

fn append(text: &mut String, more: &str, run: &Run) -> Result<(), Fault> {
    if text.len() + more.len() > MAX_TEXT_BYTES {
        return Err(Fault::Invalid(format!("a string exceeds the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    run.scan(more.len())?;
    if text.capacity() < text.len() + more.len() {
        // Doubling would take three times the size of a long text, to add a full stop.
        text.reserve_exact(more.len() + text.len() / 8 + 64);
    }
    text.push_str(more);
    Ok(())
}

fn write<'a>(pieces: &'a [Piece], scope: &mut Scope<'a>, text: &mut String) -> Result<(), Fault> {
    let run = scope.run;
    let _level = run.descend()?;
    run.steps(pieces.len())?;
    for piece in pieces {
        match piece {
            Piece::Raw(raw) => append(text, raw, run)?,
            Piece::Emit(expr) | Piece::EmitIfAny(expr) => {
                let _scratch = run.scratch();
                let value = expr.evaluate(scope)?;
                match value.as_str() {
                    Some(string) => append(text, string, run)?,
                    None if value.is_none() && matches!(piece, Piece::EmitIfAny(_)) => {}
                    None => append(text, &scalar_text(&value).map_err(|fault| expr.blame(fault))?, run)?,
                }
            }
            Piece::If(test, yes, no) => write(if is_true(test, scope)? { yes } else { no }, scope, text)?,
            Piece::For { names, list, filter, body, otherwise } => {
                let (_scratch, mut items, mut positions) = (run.scratch(), vec![], vec![]);
                let all = loop_items(&list.evaluate(scope)?, scope.run).map_err(|fault| list.blame(fault))?;
                let blame = |fault, index: usize| {
                    Round { list: Some(list), index, item: &all[index], may_be_skipped: false }.blame(fault, scope)
                };
                for (position, item) in all.iter().enumerate() {
                    run.steps((scope.len() + names.len()) / 2)?;
                    let mut inner = scope.clone();
                    inner.unpack(names, item.clone()).map_err(|fault| blame(list.blame(fault), position))?;
                    let is_chosen = filter.as_ref().map_or(Ok(true), |filter| is_true(filter, &inner));
                    if is_chosen.map_err(|fault| blame(fault, position))? {
                        items.push(item.clone());
                        positions.push(position);
                    }
                }
                let items: std::sync::Arc<[_]> = items.into();
                for (index, item) in items.iter().enumerate() {
                    let (_scratch, mut inner) = (run.scratch(), scope.in_loop(index, &items));
                    inner.unpack(names, item.clone())?;
                    write(body, &mut inner, text).map_err(|fault| blame(fault, positions[index]))?;
                }
                if items.is_empty() {
                    write_scoped(otherwise, scope, text)?;
                }
            }
            Piece::Set(names, expr) => {
                let value = expr.evaluate(scope)?;
                measure(&value, scope.run)
                    .and_then(|_| scope.unpack(names, value))
                    .map_err(|fault| expr.blame(fault))?;
            }
            Piece::Capture(names, body) => scope.unpack(names, Value::from(render(body, scope)?))?,
            Piece::Scoped(body) => write_scoped(body, scope, text)?,
        }
    }
    Ok(())
}

fn is_true(expr: &Expr, scope: &Scope<'_>) -> Result<bool, Fault> {
    let _scratch = scope.run.scratch();
    expr.evaluate(scope).map(|value| value.is_true())
}
