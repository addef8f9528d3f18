//! The verbs and flags of `printf`, applied to floats.

use super::scalar::Spec;

/// Past this many places every float has only zeros.
const MAX_PLACES: usize = 1100;

impl Spec {
    pub(super) fn float(&self, out: &mut Vec<u8>, number: f64) -> bool {
        let Some(mut digits) =
            self.float_digits(if number.is_finite() { number.abs() } else { 0.0 })
        else {
            return false;
        };
        let mut sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if number.is_nan() {
            digits = "NaN".into();
        } else if number.is_infinite() {
            digits = "Inf".into();
            sign = if sign.is_empty() { "+" } else { sign };
        }
        let start = out.len();
        out.extend_from_slice(sign.as_bytes());
        if self.pads_with_zeros() && number.is_finite() {
            out.resize(out.len() + self.width.saturating_sub(sign.len() + digits.len()), b'0');
        }
        out.extend_from_slice(digits.as_bytes());
        self.pad_from(out, start, b' ');
        true
    }

    pub(super) fn complex(&self, out: &mut Vec<u8>, real: f64, imaginary: f64) -> bool {
        out.push(b'(');
        if !self.float(out, real) {
            out.pop();
            return false;
        }
        Self { plus: true, ..*self }.float(out, imaginary);
        out.extend_from_slice(b"i)");
        true
    }

    fn float_digits(&self, magnitude: f64) -> Option<String> {
        let mut text = match self.verb {
            'b' => return Some(binary(magnitude)),
            'v' | 'g' | 'G' => general(magnitude, self.precision),
            'e' | 'E' => {
                let (digits, exponent) =
                    decimal_digits(magnitude, Some(self.precision.unwrap_or(6) + 1));
                scientific(&digits, exponent)
            }
            'f' | 'F' => {
                let places = self.precision.unwrap_or(6);
                let exact = places.min(MAX_PLACES);
                format!("{magnitude:.exact$}") + &"0".repeat(places - exact)
            }
            'x' | 'X' => hexadecimal(magnitude, self.precision),
            _ => return None,
        };
        if self.alternate {
            self.keep_point_and_zeros(&mut text);
        }
        if self.verb.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        Some(text)
    }

    /// The `#` flag: always a decimal point, and under `%g` all the digits of the precision.
    fn keep_point_and_zeros(&self, text: &mut String) {
        let marker = if matches!(self.verb, 'x' | 'X') { 'p' } else { 'e' };
        let exponent = text.split_off(text.find(marker).unwrap_or(text.len()));
        let wanted = if matches!(self.verb, 'v' | 'g' | 'G' | 'x') {
            self.precision.unwrap_or(6)
        } else {
            0
        };
        let significant =
            text.trim_start_matches(['0', '.']).bytes().filter(|&b| b != b'.').count();
        let missing = wanted.saturating_sub(significant.max(1));
        if !text.contains('.') {
            text.push('.');
        }
        text.extend(std::iter::repeat_n('0', missing));
        text.push_str(&exponent);
    }
}

/// The decimal digits, either `count` or as few as identify the number, and the power of ten of
/// the first.
fn decimal_digits(magnitude: f64, count: Option<usize>) -> (String, i32) {
    let text = match count {
        Some(count) => format!("{magnitude:.*e}", count.min(MAX_PLACES) - 1),
        None => format!("{magnitude:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let zeros = "0".repeat(count.unwrap_or(0).saturating_sub(MAX_PLACES));
    (mantissa.replace('.', "") + &zeros, exponent.parse().unwrap_or(0))
}

fn scientific(digits: &str, exponent: i32) -> String {
    let (first, fraction) = digits.split_at(1);
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{first}{point}{fraction}e{exponent:+03}")
}

/// `%g`
fn general(magnitude: f64, precision: Option<usize>) -> String {
    /// Without a precision, Go switches to an exponent at a million.
    const SHORTEST_LIMIT: usize = 6;

    if precision.is_none() && (1e-4..1e6).contains(&magnitude) {
        return magnitude.to_string();
    }
    let precision = precision.map(|count| count.max(1));
    let (digits, exponent) = decimal_digits(magnitude, precision);
    let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
    let Ok(whole) = usize::try_from(exponent).map(|exponent| exponent + 1) else {
        return match exponent {
            ..-4 => scientific(digits, exponent),
            _ => format!("0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        };
    };
    if whole > precision.unwrap_or(SHORTEST_LIMIT) {
        scientific(digits, exponent)
    } else if digits.len() > whole {
        format!("{}.{}", &digits[..whole], &digits[whole..])
    } else {
        format!("{digits:0<whole$}")
    }
}

/// The integer mantissa and the power of two that it is multiplied by.
fn binary_parts(magnitude: f64) -> (u64, i32) {
    let bits = magnitude.to_bits();
    let fraction = bits & ((1 << 52) - 1);
    match (bits >> 52) as i32 {
        0 => (fraction, -1074),
        exponent => (fraction | 1 << 52, exponent - 1075),
    }
}

/// `%b`
fn binary(magnitude: f64) -> String {
    let (mantissa, exponent) = binary_parts(magnitude);
    format!("{mantissa}p{exponent:+}")
}

/// `%x`
fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    const PLACES: usize = 13;

    let (mut mantissa, mut exponent) = binary_parts(magnitude);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - shift as i32;
    }
    if let Some(places @ ..PLACES) = precision {
        let unit = 1u64 << (4 * (PLACES - places));
        let round_half_to_even = unit / 2 - 1 + u64::from(mantissa & unit != 0);
        mantissa = (mantissa + round_half_to_even) & !(unit - 1);
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let digits = format!("{mantissa:014x}");
    let (first, fraction) = digits.split_at(1);
    let fraction = fraction.trim_end_matches('0');
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() && zeros.is_empty() { "" } else { "." };
    format!("0x{first}{point}{fraction}{zeros}p{exponent:+03}")
}
