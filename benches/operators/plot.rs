/// An SVG with one panel of horizontal bars for each measure.
pub fn bars<const N: usize>(title: &str, measures: [&str; N], rows: &[(&str, [f64; N])]) -> String {
    const LABELS: usize = 80;
    const PANEL: usize = 230;
    const ROW: usize = 26;
    let (width, height) = (LABELS + N * PANEL, 64 + rows.len() * ROW);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
    );
    svg += &format!(
        "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n<text x=\"8\" y=\"20\" font-weight=\"bold\">{title}</text>\n"
    );
    for (panel, measure) in measures.iter().enumerate() {
        let (left, longest) =
            (LABELS + panel * PANEL, rows.iter().map(|(_, values)| values[panel]).fold(0.0, f64::max));
        svg += &format!("<text x=\"{left}\" y=\"46\">{measure}</text>\n");
        for (row, (name, values)) in rows.iter().enumerate() {
            let (top, value, colour) =
                (56 + row * ROW, values[panel], if *name == "evenkeel" { "#1f6feb" } else { "#9aa4af" });
            let length = (value / longest * 165.0) as usize;
            if panel == 0 {
                svg += &format!("<text x=\"8\" y=\"{}\">{name}</text>\n", top + 14);
            }
            svg += &format!("<rect x=\"{left}\" y=\"{top}\" width=\"{length}\" height=\"18\" fill=\"{colour}\"/>\n");
            svg += &format!("<text x=\"{}\" y=\"{}\">{value:.1}</text>\n", left + length + 5, top + 14);
        }
    }
    svg + "</svg>\n"
}
