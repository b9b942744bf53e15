//! The report for a comment on a pull request.
//!
//! All text from files or from the cluster stands in code spans and fenced blocks. Only there does nothing become a
//! link, a mention, an image or HTML.

use super::{
    entry::{Entry, Fate},
    report::{MAY_BE_REPLACED, Report, sameness},
    verdict::{Statement, Verdict, Verdicts},
};
use crate::cli::output::{count, plain};

/// GitHub takes 65,536 characters. The rest is for what a workflow puts around the report.
const MAX_BYTES: usize = 60_000;
/// Kept back for the line that tells what is left out.
const LAST_WORDS: usize = 200;
const MAX_SPAN_BYTES: usize = 600;
/// Parsers count a fence only up to 255 backticks, so no line may hold that many.
const MAX_LINE_BYTES: usize = 200;
/// How many objects of a group are named, and how many lines of its diff are shown, from the most to the least.
const DETAIL: [(usize, usize); 4] = [(500, 400), (50, 80), (10, 20), (3, 0)];
/// Of the verdicts, the errors, the warnings and the notes each.
const MAX_LIST_BYTES: usize = 6_000;

pub fn render(report: &Report) -> String {
    let mut head = format!("### evenkeel diff\n\n{}\n", totals(report));
    let mut statements: Vec<_> = report.verdicts.iter().flat_map(Verdicts::statements).collect();
    statements.sort_by_key(|statement| statement.verdict == Verdict::Passes);
    head += &list("", statements.into_iter().map(statement).collect());
    head += &list("#### Errors that a run would meet\n\n", report.errors().map(code).collect());
    head += &list("#### The server warns\n\n", report.warnings.iter().map(|one| code(&one.line())).collect());
    head.extend(report.blind_spot().map(|text| format!("\nRead-only: {text}.\n")));
    let notes = list("#### Notes\n\n", report.remarks().map(code).collect());
    let changes = changes(&report.groups(), MAX_BYTES - LAST_WORDS - head.len() - notes.len());
    head + &changes + &notes
}

fn totals(report: &Report) -> String {
    let all = [Fate::Create, Fate::Change, Fate::Delete, Fate::Replace, Fate::Withdraw];
    let totals = all.into_iter().filter_map(|fate| match (report.count(fate), verb(fate).to_lowercase()) {
        (0, _) => None,
        (number, verb) if fate.is_loss() => Some(format!("**{number} to {verb}**")),
        (number, verb) => Some(format!("{number} to {verb}")),
    });
    let none = if report.may_miss_deletions() { "No known differences" } else { "No differences" };
    let totals = if report.entries.is_empty() { none.to_owned() } else { Vec::from_iter(totals).join(", ") };
    format!("{totals}, across {}.", count(report.parents, "parent"))
}

fn verb(fate: Fate) -> &'static str {
    match fate {
        Fate::Delete => "Delete",
        Fate::Replace => "Replace",
        Fate::Withdraw => "Withdraw",
        Fate::Change => "Change",
        Fate::Create => "Create",
    }
}

fn statement(Statement { definition, verdict, sentence, detail }: Statement<'_>) -> String {
    let stress = if verdict == Verdict::Stops { "**" } else { "" };
    let detail = detail.map(|detail| format!(": {}", code(detail))).unwrap_or_default();
    format!("{}: {stress}{sentence}{stress}{detail}", code(definition))
}

fn list(heading: &str, items: Vec<String>) -> String {
    let lines = fitting(items.iter().map(|item| format!("- {item}\n")), MAX_LIST_BYTES);
    let rest = Some(items.len() - lines.len()).filter(|rest| *rest > 0).map(|rest| format!("- and {rest} more\n"));
    if items.is_empty() { String::new() } else { format!("\n{heading}{}{}", lines.concat(), rest.unwrap_or_default()) }
}

/// The first parts, as far as they fit.
fn fitting(parts: impl Iterator<Item = String>, mut room: usize) -> Vec<String> {
    let take = |part: String| {
        room = room.checked_sub(part.len())?;
        Some(part)
    };
    parts.map_while(take).collect()
}

/// Detail gives way first, and then the groups that come last, so that deletions are the last to be left out.
fn changes(groups: &[Vec<&Entry>], room: usize) -> String {
    let mut sections = vec![];
    for (objects, lines) in DETAIL {
        sections = fitting(groups.iter().map(|group| section(group, objects, lines)), room);
        if sections.len() == groups.len() {
            return sections.concat();
        }
    }
    let rest: Vec<_> = groups[sections.len()..].iter().flatten().collect();
    let losses = rest.iter().filter(|entry| entry.fate.is_loss()).count();
    format!(
        "{}\n**Left out for lack of room: {}, of which {losses} to delete, replace or withdraw.** `-o json` has them all.\n",
        sections.concat(),
        count(rest.len(), "object")
    )
}

fn section(group: &[&Entry], objects: usize, lines: usize) -> String {
    let (first, object) = (group[0], &group[0].change.object);
    let action = if first.fate == Fate::Withdraw { "Withdraw a patch from" } else { verb(first.fate) };
    let subject = match group.len() {
        1 => code(&object.to_string()),
        several => format!("{several} × {}", code(&object.kind.kind)),
    };
    let mut paragraphs = vec![format!("#### {action} {subject}")];
    paragraphs.extend(first.reason().map(|reason| format!("Reason: {}", code(reason))));
    paragraphs.extend(first.change.may_be_replaced.then(|| format!("It {MAY_BE_REPLACED}.")));
    if group.len() > 1 {
        let names = group.iter().take(objects).map(|entry| code(&entry.change.object.qualified_name()));
        let rest = (group.len() > objects).then(|| format!("and {} more", group.len() - objects));
        paragraphs.push(Vec::from_iter(names.chain(rest)).join(", "));
    }
    if lines > 0 {
        let summary = sameness(group).unwrap_or_else(|| "Diff".to_owned());
        paragraphs.push(format!(
            "<details><summary>{summary}</summary>\n\n{}\n\n</details>",
            block(&first.plain_hunks(), lines)
        ));
    }
    format!("\n{}\n", paragraphs.join("\n\n"))
}

/// On one line, and without the characters that would reorder it on the screen.
fn clipped(text: &str, bytes: usize) -> String {
    let is_unruly = |c: char| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::new();
    for c in plain(text).chars() {
        if line.len() >= bytes {
            return line + "…";
        }
        if is_unruly(c) { line.extend(c.escape_unicode()) } else { line.push(c) }
    }
    line
}

/// The lengths of the runs of backticks.
fn runs(text: &str) -> impl Iterator<Item = usize> {
    text.split(|c| c != '`').map(str::len)
}

fn code(text: &str) -> String {
    let text = clipped(text, MAX_SPAN_BYTES);
    // A span ends only at a run of just its own length.
    let length = (1..=text.len()).find(|length| runs(&text).all(|run| run != *length)).unwrap_or(text.len() + 1);
    let (ticks, pad) = ("`".repeat(length), if text.is_empty() || text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn block(diff: &str, most: usize) -> String {
    let mut lines: Vec<_> = diff.lines().take(most).map(|line| clipped(line, MAX_LINE_BYTES)).collect();
    lines.extend(
        Some(diff.lines().skip(most).count()).filter(|rest| *rest > 0).map(|rest| format!("… and {rest} more")),
    );
    let text = lines.join("\n");
    let fence = "`".repeat(runs(&text).fold(2, usize::max) + 1);
    format!("{fence}diff\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    use serde_json::json;

    use super::{
        super::{likeness::tests::entry, report::Note},
        *,
    };

    #[test]
    fn text_from_users_shows_only_as_code() {
        let pieces = ["`", "``", "```", "\n", "\r", " ", "\n```\n", "~~~", "\\", "</details>", "<b>", "**", "|", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut noise = || String::from_iter((0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]));
            let mut text = || format!("{}@USER{}[USER](USER){}", noise(), noise(), noise());
            let mut one = entry(&text(), json!({"same": text(), "a": text()}), json!({"a": text()}));
            one.change.reason = Some(text());
            let notes = [true, false].map(|is_error| Note { text: text(), is_error }).into();
            let page = render(&Report { entries: vec![one], notes, ..Report::default() });
            let (mut in_block, mut spans) = (false, 0);
            for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => in_block = true,
                    Event::End(TagEnd::CodeBlock) => in_block = false,
                    Event::Code(_) => spans += 1,
                    other => assert!(in_block || !format!("{other:?}").contains("USER"), "{other:?} in\n{page}"),
                }
            }
            assert_eq!(spans, 4, "{page}");
        }
    }

    #[test]
    fn any_report_fits_a_comment_and_keeps_its_deletions() {
        for (objects, bytes) in [(1, 100_000), (40, 5_000), (3_000, 10)] {
            let one = |index: usize| {
                let value = format!("{index}{}", "é\n".repeat(bytes / 3));
                entry(&format!("n{index}"), json!({}), json!({"a": value}))
            };
            let mut entries: Vec<_> = (0..objects).map(one).collect();
            entries.push(Entry { fate: Fate::Delete, ..entry("last", json!({}), json!({})) });
            let notes = (0..100).map(|index| Note { text: "`".repeat(1000), is_error: index % 2 == 0 }).collect();
            let page = render(&Report { entries, notes, is_read_only: true, ..Report::default() });
            assert!(page.len() <= MAX_BYTES && page.contains("#### Delete `ConfigMap ns/last`"), "{page}");
            let left_out = objects - page.matches("#### Change").count();
            assert_eq!(left_out > 0, objects == 3_000);
            assert_eq!(page.contains(&format!("room: {left_out} objects, of which 0")), left_out > 0);
        }
    }
}
