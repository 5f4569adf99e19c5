//! Convergence against fleet size, as SVG on logarithmic axes.

use crate::figures::Samples;

/// Each size with the floor's samples and nodeward's, in milliseconds.
pub fn convergence(points: &[(usize, [Samples; 2])]) -> String {
    let x = |nodes: f64| 90.0 + 160.0 * nodes.log10();
    let y = |millis: f64| 330.0 - 56.0 * millis.log10();
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!(r#"<text x="{x}" y="{y}" {style}>{words}</text>"#)
    };
    let mut lines = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 390" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="620" height="390" fill="white"/>"#.into(),
        text(70.0, 28.0, r#"font-weight="bold""#, "From a policy's edit until the last node has it: medians and quartiles"),
        text(330.0, 376.0, r#"text-anchor="middle""#, "Nodes"),
    ];
    for (power, words) in (0..).zip(["1 ms", "10 ms", "100 ms", "1 s", "10 s"]) {
        let y = y(10_f64.powi(power));
        lines.push(format!(r#"<path d="M70 {y}H590" stroke="gainsboro"/>"#));
        lines.push(text(62.0, y + 4.0, r#"text-anchor="end""#, words));
    }
    lines.extend(points.iter().map(|(size, _)| {
        text(x(*size as f64).round(), 352.0, r#"text-anchor="middle""#, &size.to_string())
    }));
    for (n, (name, colour)) in
        [("floor", "darkorange"), ("nodeward", "steelblue")].into_iter().enumerate()
    {
        let mut path = String::new();
        for (size, samples) in points {
            let [low, median, high] = [0.25, 0.5, 0.75].map(|share| y(samples[n].quantile(share)));
            let x = x(*size as f64);
            path += &format!("{x:.0},{median:.1} ");
            lines.push(format!(r#"<circle cx="{x:.0}" cy="{median:.1}" r="3" fill="{colour}"/>"#));
            lines.push(format!(
                r#"<path d="M{x:.0} {low:.1}V{high:.1}" stroke="{colour}" stroke-width="2"/>"#
            ));
        }
        lines.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            path.trim()
        ));
        lines.push(text(
            100.0,
            86.0 - 18.0 * n as f64,
            &format!(r#"fill="{colour}" font-weight="bold""#),
            name,
        ));
    }
    lines.join("\n") + "\n</svg>\n"
}
