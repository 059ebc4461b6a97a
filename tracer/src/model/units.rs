//! Sizes, times and counts as people read them.

/// `512 B`, `1.5 KiB`, `410 MiB`, `18.4 GiB`.
pub fn size(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    if bytes < 1000 {
        return format!("{bytes} B");
    }
    let mut value = bytes as f64 / 1024.0;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < UNITS.len() {
        value /= 1024.0;
        unit += 1;
    }
    let decimals = usize::from(value < 99.95);
    format!("{value:.decimals$} {}", UNITS[unit])
}

/// `+410 MiB`, `-2.0 KiB`, `0 B`.
pub fn change(bytes: f64) -> String {
    let magnitude = bytes.abs().round() as u64;
    let sign = match magnitude {
        0 => "",
        _ if bytes < 0.0 => "-",
        _ => "+",
    };
    format!("{sign}{}", size(magnitude))
}

/// `0.4 s`, `42 s`, `5 min`, `1 h 50 min`, `3 d 4 h`.
pub fn duration(seconds: f64) -> String {
    let minutes = (seconds / 60.0).round() as u64;
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    if seconds < 9.95 {
        format!("{:.1} s", seconds.max(0.0))
    } else if seconds < 119.5 {
        format!("{seconds:.0} s")
    } else if minutes < 60 {
        format!("{minutes} min")
    } else if minutes < 48 * 60 {
        pair(minutes / 60, "h", minutes % 60, "min")
    } else {
        pair(minutes / (24 * 60), "d", minutes / 60 % 24, "h")
    }
}

/// `1 epoch`, `2 epochs`, `3 processes`.
pub fn count(number: u64, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

/// `frees: 3; stacks: 1`, without the counts that are zero.
pub fn tally(counts: &[(u64, &str)]) -> String {
    let counts = counts.iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(counts.map(|(number, what)| format!("{what}: {number}"))).join("; ")
}

/// Text from the job, with everything that a terminal would act on, or that would reorder the
/// line, replaced.
pub fn printable(text: &str) -> String {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if acts(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// A long C++ name with its template arguments left out: `c10::wrap<…>::call`.
pub fn without_templates(name: &str) -> String {
    const LONG: usize = 100;
    let (mut short, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        match (letter, depth) {
            ('<', 0) => short += "<…>",
            (_, 0) => short.push(letter),
            _ => {}
        }
        depth += i32::from(letter == '<') - i32::from(letter == '>');
    }
    // The brackets do not pair up in the likes of `operator<<`, and Python's are no templates.
    let is_paired = depth == 0 || name.ends_with('…');
    if name.len() > LONG && is_paired && name.contains("::") { short } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_keep_about_three_figures() {
        let shown = [0, 999, 1000, 1536, 410 << 20, 1023 << 20, u64::MAX].map(size);
        assert_eq!(shown, ["0 B", "999 B", "1.0 KiB", "1.5 KiB", "410 MiB", "1.0 GiB", "16.0 EiB"]);
        assert_eq!([-2048.0, 0.2, 5.0].map(change), ["-2.0 KiB", "0 B", "+5 B"]);
    }

    #[test]
    fn durations_use_at_most_two_units() {
        let shown = [0.42, 42.0, 300.0, 3600.0, 6600.0, 273_600.0].map(duration);
        assert_eq!(shown, ["0.4 s", "42 s", "5 min", "1 h", "1 h 50 min", "3 d 4 h"]);
    }

    #[test]
    fn only_long_names_lose_their_template_arguments() {
        let long = format!("wrap<list<{}>, int>::call<char>", "Tensor, ".repeat(20));
        assert_eq!(without_templates(&long), "wrap<…>::call<…>");
        assert_eq!(without_templates(&format!("c10::{}…", &long[..150])), "c10::wrap<…>");
        for kept in ["vector<int>::push_back".into(), "<module>".into(), long + "::operator<<"] {
            assert_eq!(without_templates(&kept), kept);
        }
    }

    #[test]
    fn escapes_and_direction_overrides_are_defused() {
        assert_eq!(printable("a\x1b[2J\u{202e}é\n"), "a\u{fffd}[2J\u{fffd}é\u{fffd}");
    }
}
