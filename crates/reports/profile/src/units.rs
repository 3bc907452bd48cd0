//! Quantities as people read them, to three significant digits.

pub fn significant(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let whole = unit == 0 && value.fract() == 0.0;
    format!("{}{}", if whole { value.to_string() } else { significant(value) }, units[unit])
}

pub fn is_unknown(ms: &f64) -> bool {
    ms.is_nan()
}

pub fn time(ms: f64) -> String {
    if is_unknown(&ms) {
        return "-".to_owned();
    }
    scaled(ms * 1000.0, &[" µs", " ms", " s"])
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, &[" B", " kB", " MB", " GB", " TB"])
}

pub fn count(count: u64) -> String {
    scaled(count as f64, &["", "k", "M", "G", "T"])
}

/// A small ratio, such as sectors for each request, with one decimal unless it is whole.
pub fn ratio(numerator: u64, denominator: u64) -> String {
    decimal(numerator as f64 / denominator.max(1) as f64)
}

pub fn decimal(value: f64) -> String {
    ((value * 10.0).round() / 10.0).to_string()
}

pub fn percent(fraction: f64) -> String {
    if fraction.is_nan() { "-".to_owned() } else { format!("{:.0}%", fraction * 100.0) }
}

pub fn plural(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_the_unit_that_suits_them() {
        assert_eq!([time(0.00621), time(0.9999), time(12_345.0)], ["6.21 µs", "1.00 ms", "12.3 s"]);
        assert_eq!([bytes(4.0), count(524_288), ratio(64, 16), ratio(9, 2)], ["4 B", "524k", "4", "4.5"]);
    }
}
