use super::Verdict;

pub fn report(verdicts: &[Verdict]) -> String {
    let cases = verdicts.iter().map(|verdict| {
        let failure = verdict.failure.as_ref().map(|failure| {
            let text = anstream::adapter::strip_str(failure).to_string();
            format!(
                "<failure message=\"{}\">{}</failure>",
                escape(text.lines().next().unwrap_or_default().trim()),
                escape(&text)
            )
        });
        let (name, file, time) = (escape(&verdict.name), escape(&verdict.file), verdict.took.as_secs_f64());
        format!(
            "    <testcase name=\"{name}\" classname=\"{file}\" file=\"{file}\" time=\"{time:.3}\">{}</testcase>\n",
            failure.unwrap_or_default()
        )
    });
    let totals = format!(
        "tests=\"{}\" failures=\"{}\"",
        verdicts.len(),
        verdicts.iter().filter(|verdict| verdict.failure.is_some()).count()
    );
    let cases: String = cases.collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite name=\"evenkeel\" {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

/// XML has no way at all to hold most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    );
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
