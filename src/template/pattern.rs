//! Regular expressions, with a price for compiling one and for each search.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    meta::Regex,
    nfa::thompson::{self, NFA},
};
use regex_syntax::{
    ast::{self, Ast, ClassPerlKind, ClassSetItem},
    hir::{Class, Hir, HirKind, translate::Translator},
};

use super::{Fault, Run};

/// Only building an automaton tells its size, so it is tried within each of these, and paid for each time.
const SIZES: [usize; 5] = [4 << 10, 16 << 10, 64 << 10, 256 << 10, MAX_SIZE];
const MAX_SIZE: usize = 1 << 20;
/// What searches may keep beside each automaton.
const SEARCH_CACHE_BYTES: usize = 256 << 10;
const KEPT_BY_A_PLAN: usize = 256;
const KEPT_BY_THE_PROCESS: usize = 64;
/// What a pattern cost to compile bounds its memory too.
const STEPS_KEPT_BY_THE_PROCESS: usize = 2_000_000;
const ALL_CHARACTERS: usize = 0x11_0000;

type Patterns = BTreeMap<String, Arc<Pattern>>;

/// Definitions use the same few patterns for every parent.
static CACHE: Mutex<Patterns> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    /// Tells how far a search reads, which may be far past its match.
    scout: Option<DFA>,
    /// How many places in the pattern a search may have to follow at once.
    width: usize,
    longest_match: Option<usize>,
    may_be_empty: bool,
    /// A bit for each ASCII character that a match can hold.
    alphabet: u128,
    /// The charges for compiling it. A plan that finds it in the cache pays the same, and so ends the same.
    bill: Vec<usize>,
}

/// Why a text is no regular expression.
#[derive(Debug)]
pub struct Malformed(pub String);

impl Malformed {
    fn new(why: impl std::fmt::Display) -> Self {
        Self(format!("invalid regular expression: {why}"))
    }
}

impl Pattern {
    pub fn new(text: &str, run: &Run) -> Result<Result<Arc<Self>, Malformed>, Fault> {
        run.steps(2 + text.len() / 16)?;
        if let Some(paid) = run.patterns.lock().get(text).and_then(|paid| paid.clone().downcast().ok()) {
            return Ok(Ok(paid));
        }
        let cached = CACHE.lock().get(text).cloned();
        let pattern = match cached {
            Some(cached) => {
                cached.bill.iter().try_for_each(|steps| run.charge_saved(*steps as u64)).map(|()| cached)?
            }
            None => match Self::compile(text, run)? {
                Ok(compiled) => compiled.share(text),
                Err(malformed) => return Ok(Err(malformed)),
            },
        };
        let mut paid = run.patterns.lock();
        if paid.len() >= KEPT_BY_A_PLAN {
            paid.pop_first();
        }
        paid.insert(text.to_owned(), pattern.clone());
        Ok(Ok(pattern))
    }

    fn price(&self) -> usize {
        self.bill.iter().sum()
    }

    fn share(self, text: &str) -> Arc<Self> {
        let (pattern, mut evicted) = (Arc::new(self), vec![]);
        if pattern.price() <= STEPS_KEPT_BY_THE_PROCESS {
            let mut cache = CACHE.lock();
            let price = |cache: &Patterns| cache.values().map(|kept| kept.price()).sum::<usize>() + pattern.price();
            while cache.len() >= KEPT_BY_THE_PROCESS || price(&cache) > STEPS_KEPT_BY_THE_PROCESS {
                evicted.push(cache.pop_first());
            }
            cache.insert(text.to_owned(), pattern.clone());
        }
        pattern
    }

    fn compile(text: &str, run: &Run) -> Result<Result<Self, Malformed>, Fault> {
        let mut bill = vec![];
        let mut pay = |steps: usize| run.steps(steps).map(|()| bill.push(steps));
        pay(100 + text.len().saturating_mul(16))?;
        let written = match ast::parse::Parser::new().parse(text) {
            Ok(written) => written,
            Err(error) => return Ok(Err(Malformed::new(error.kind()))),
        };
        pay(ast::visit(&written, ClassPrice::default()).unwrap_or(usize::MAX))?;
        let meaning = match Translator::new().translate(text, &written) {
            Ok(meaning) => meaning,
            Err(error) => return Ok(Err(Malformed::new(error.kind()))),
        };
        let too_large = || Malformed::new(format!("compiled, it exceeds the limit of {} MiB", MAX_SIZE >> 20));
        let mut automaton = None;
        for size in SIZES {
            pay(size / 16)?;
            let config = NFA::config().nfa_size_limit(Some(size));
            automaton = thompson::Compiler::new().configure(config).build_from_hir(&meaning).ok();
            if automaton.is_some() {
                break;
            }
        }
        let Some(automaton) = automaton else { return Ok(Err(too_large())) };
        // A search may keep the place of every group for every state.
        let (states, slots) = (automaton.states().len(), automaton.group_info().slot_len());
        pay(2000 + automaton.memory_usage() / 2 + states * slots)?;
        let config = Regex::config().nfa_size_limit(Some(MAX_SIZE)).hybrid_cache_capacity(SEARCH_CACHE_BYTES);
        let Ok(regex) = Regex::builder().configure(config).build_from_hir(&meaning) else {
            return Ok(Err(too_large()));
        };
        let config = DFA::config()
            .cache_capacity(SEARCH_CACHE_BYTES)
            .skip_cache_capacity_check(true)
            .unicode_word_boundary(true);
        Ok(Ok(Self {
            regex,
            scout: DFA::builder().configure(config).build_from_nfa(automaton).ok(),
            width: 1 + width(&meaning) + states / 256,
            longest_match: meaning.properties().maximum_len(),
            may_be_empty: meaning.properties().minimum_len() == Some(0),
            alphabet: alphabet(&meaning),
            bill,
        }))
    }

    /// The steps that a search takes at worst to read so many bytes.
    fn search_price(&self, bytes: usize) -> usize {
        2 + (bytes + 1).saturating_mul(self.width) / 16
    }

    pub fn is_match(&self, text: &str, run: &Run) -> Result<bool, Fault> {
        run.steps(self.search_price(text.len()))?;
        Ok(self.regex.is_match(text))
    }

    pub fn replace(&self, text: &str, replacement: &str, run: &Run) -> Result<String, Fault> {
        /// Reading so many bytes again costs less than finding out whether a search did.
        const SHORT: usize = 64;
        let groups = self.regex.captures_len();
        run.steps(self.search_price(text.len()).saturating_mul(1 + groups / 4))?;
        run.hold(2 * text.len() + replacement.len())?;
        let references = replacement.matches('$').count();
        let (mut result, mut copied, mut cache) = (String::with_capacity(text.len()), 0, None);
        for found in self.regex.captures_iter(text) {
            let Some(whole) = found.get_match() else { continue };
            // What this search read past its match, the next reads again. That can add up to the square of the text.
            let ahead = text[whole.end()..].bytes().take(self.longest_match.unwrap_or(usize::MAX));
            let may_read = |byte: &u8| !byte.is_ascii() || self.alphabet >> byte & 1 == 1;
            let nearby = ahead.clone().take(SHORT + 1).take_while(may_read).count();
            let mut again = if nearby > SHORT { ahead.len() } else { nearby };
            if let Some(scout) = self.scout.as_ref().filter(|_| again > SHORT) {
                let cache = cache.get_or_insert_with(|| scout.create_cache());
                // After an empty match, the search starts once more, a character later.
                let starts = [Some(copied), self.may_be_empty.then(|| text.ceil_char_boundary(copied + 1))];
                let ends = starts.into_iter().flatten().map(|start| end_of_search(scout, cache, text, start));
                again = ends.map(|end| end.unwrap_or(text.len()).saturating_sub(whole.end())).max().unwrap_or(again);
            }
            run.steps(groups + self.search_price(again) + references.saturating_mul(64 + replacement.len()) / 128)?;
            run.hold(references.saturating_mul(whole.len()).saturating_add(replacement.len()).saturating_mul(2))?;
            result.push_str(&text[copied..whole.start()]);
            found.interpolate_string_into(text, replacement, &mut result);
            copied = whole.end();
        }
        Ok(result + &text[copied..])
    }
}

/// Where a search from `start` knows its match, if that is before the end of the text.
fn end_of_search(scout: &DFA, cache: &mut Cache, text: &str, start: usize) -> Option<usize> {
    let mut state = scout.start_state_forward(cache, &Input::new(text).range(start..)).ok()?;
    for (offset, byte) in text.as_bytes()[start..].iter().enumerate() {
        state = scout.next_state(cache, state, *byte).ok().filter(|state| !state.is_quit())?;
        if state.is_dead() {
            return Some(start + offset);
        }
    }
    None
}

fn alphabet(pattern: &Hir) -> u128 {
    let bits = |from: u32, to: u32| (from..=to.min(127)).fold(0, |bits, code| bits | 1 << code);
    let union = |all: u128, more: u128| all | more;
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.iter().map(|byte| bits((*byte).into(), (*byte).into())).fold(0, union),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().map(|range| bits(range.start().into(), range.end().into())).fold(0, union)
        }
        HirKind::Class(Class::Bytes(_)) => u128::MAX,
        other => other.subs().iter().map(alphabet).fold(0, union),
    }
}

fn width(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        // Attempts at a literal overlap only where its first byte recurs.
        HirKind::Literal(literal) => literal.0.iter().filter(|byte| literal.0.first() == Some(byte)).count(),
        HirKind::Capture(group) => 1 + width(&group.sub),
        HirKind::Repetition(repeat) => 1 + width(&repeat.sub) * repeat.max.unwrap_or(repeat.min).max(1) as usize,
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(width).sum(),
    }
}

/// The steps that working out a pattern's classes takes. Ignoring case visits every character of a class, once for
/// each bracket around it: `(?i)[\s\S]` takes milliseconds.
#[derive(Default)]
struct ClassPrice {
    steps: usize,
    characters: usize,
    may_ignore_case: bool,
    brackets: usize,
    /// In the current class, which is sorted again for each item.
    ranges: usize,
}

impl ClassPrice {
    /// About as many as the largest named classes have.
    const NAMED_RANGES: usize = 800;

    fn add(&mut self, ranges: usize, characters: usize) {
        self.ranges += ranges;
        self.steps += ranges + self.ranges / 16;
        self.characters += characters * self.brackets.max(1);
    }
}

impl ast::Visitor for ClassPrice {
    type Output = usize;
    type Err = ();

    fn finish(self) -> Result<usize, ()> {
        Ok(self.steps + if self.may_ignore_case { self.characters / 16 } else { 0 })
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), ()> {
        let ignores_case = |flags: &ast::Flags| flags.flag_state(ast::Flag::CaseInsensitive) == Some(true);
        (self.brackets, self.ranges) = (usize::from(matches!(node, Ast::ClassBracketed(_))), 0);
        match node {
            Ast::Flags(set) => self.may_ignore_case |= ignores_case(&set.flags),
            Ast::Group(group) => self.may_ignore_case |= group.flags().is_some_and(ignores_case),
            Ast::ClassPerl(_) => self.add(Self::NAMED_RANGES, 0),
            Ast::ClassUnicode(_) => self.add(4 * Self::NAMED_RANGES, ALL_CHARACTERS),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        match item {
            ClassSetItem::Empty(_) | ClassSetItem::Union(_) => {}
            ClassSetItem::Literal(_) => self.add(1, 1),
            ClassSetItem::Range(range) => self.add(1, (range.start.c..range.end.c).size_hint().0),
            ClassSetItem::Ascii(class) => self.add(4, if class.negated { ALL_CHARACTERS } else { 128 }),
            ClassSetItem::Perl(class) if class.negated => self.add(Self::NAMED_RANGES, ALL_CHARACTERS),
            ClassSetItem::Perl(class) if class.kind == ClassPerlKind::Word => self.add(Self::NAMED_RANGES, 20_000),
            ClassSetItem::Perl(_) => self.add(80, 800),
            ClassSetItem::Unicode(_) => self.add(4 * Self::NAMED_RANGES, ALL_CHARACTERS),
            ClassSetItem::Bracketed(class) => {
                self.brackets += 1;
                self.add(1, if class.negated { ALL_CHARACTERS } else { 0 });
            }
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ast::ClassSetBinaryOp) -> Result<(), ()> {
        self.brackets += 1;
        Ok(())
    }
}
