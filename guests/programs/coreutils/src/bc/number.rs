//! Decimal arithmetic by bc's rules: every result is cut, not rounded, to a known number of places.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};

/// Bounds the time and memory of one operation.
pub const MAX_DIGITS: i64 = 1_000_000;
const MAX_SERIES_ARGUMENT: i64 = 10_000;
const GUARD_DIGITS: i64 = 25;

pub fn places(number: &BigDecimal) -> i64 {
    number.fractional_digit_count()
}

fn shifted(number: &BigDecimal, places: i64) -> BigInt {
    number.with_scale(places).into_bigint_and_scale().0
}

fn divide(a: &BigDecimal, b: &BigDecimal, scale: i64) -> BigDecimal {
    BigDecimal::new(shifted(a, scale + places(b)) / shifted(b, places(b)), scale)
}

fn root(number: &BigDecimal, scale: i64) -> BigDecimal {
    BigDecimal::new(shifted(number, 2 * scale).sqrt(), scale)
}

pub fn apply(
    operator: &str,
    a: &BigDecimal,
    b: &BigDecimal,
    scale: i64,
) -> Result<BigDecimal, String> {
    let (left, right) = (places(a), places(b));
    let truth = |is_true: bool| BigDecimal::from(u8::from(is_true));
    Ok(match operator {
        "/" | "%" if b.is_zero() => return Err("Divide by zero".into()),
        "+" => (a + b).with_scale(left.max(right)),
        "-" => (a - b).with_scale(left.max(right)),
        "*" => (a * b).with_scale((left + right).min(scale.max(left).max(right))),
        "/" => divide(a, b, scale),
        "%" => (a - divide(a, b, scale) * b).with_scale(left.max(scale + right)),
        "^" => {
            let fits = |times: &u32| {
                i64::from(*times).saturating_mul(a.digits() as i64 + left) <= MAX_DIGITS
            };
            let times = b
                .abs()
                .to_u32()
                .filter(|times| b.is_integer() && fits(times));
            let times = times.ok_or("the exponent is a fraction or too large")?;
            let power = BigDecimal::new(shifted(a, left).pow(times), left * i64::from(times));
            if b.is_negative() {
                return apply("/", &BigDecimal::one(), &power, scale);
            }
            power.with_scale(places(&power).min(scale.max(left)))
        }
        "<" => truth(a < b),
        "<=" => truth(a <= b),
        ">" => truth(a > b),
        ">=" => truth(a >= b),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        "&&" => truth(!a.is_zero() && !b.is_zero()),
        _ => truth(!a.is_zero() || !b.is_zero()),
    })
}

pub fn call(name: &str, x: &BigDecimal, scale: i64) -> Result<BigDecimal, String> {
    let size = x.abs().to_i64().filter(|&size| size <= MAX_SERIES_ARGUMENT);
    let (one, work) = (BigDecimal::one(), scale + GUARD_DIGITS);
    let result = match (name, size) {
        ("scale", _) => return Ok(places(x).into()),
        ("sqrt", _) if !x.is_negative() => return Ok(root(x, scale.max(places(x)))),
        ("e", Some(size)) => series(one, work + size, |n| (x.clone(), n)),
        ("s", Some(size)) => series(x.clone(), work + size, |n| {
            (-x.square(), 2 * n * (2 * n + 1))
        }),
        ("c", Some(size)) => series(one, work + size, |n| (-x.square(), 2 * n * (2 * n - 1))),
        // Eight halvings of the angle, so that the series converges quickly.
        ("a", _) => {
            let x = (0..8).fold(x.clone(), |x, _| {
                divide(&x, &(root(&(x.square() + 1), work) + 1), work)
            });
            series(x.clone(), work, |n| (x.square() * (1 - 2 * n), 2 * n + 1)) * 256
        }
        // Each square root halves the logarithm.
        ("l", _) if x.is_positive() => {
            let work = work + places(x);
            let x = (0..24).fold(x.clone(), |x, _| root(&x, work));
            let y = divide(&(&x - 1), &(&x + 1), work);
            series(y.clone(), work, |n| (y.square() * (2 * n - 1), 2 * n + 1)) * (1 << 25)
        }
        ("sqrt" | "e" | "s" | "c" | "l", _) => return Err(format!("{name}({x}): out of range")),
        _ => return Err(format!("{name}: unknown or unsupported function")),
    };
    Ok(result.with_scale(scale))
}

/// Sums terms until they vanish. Each is the one before, times the fraction that `ratio` gives.
fn series(
    mut term: BigDecimal,
    scale: i64,
    ratio: impl Fn(i64) -> (BigDecimal, i64),
) -> BigDecimal {
    let (mut sum, mut index) = (BigDecimal::zero(), 0);
    while !term.is_zero() {
        index += 1;
        let (numerator, denominator) = ratio(index);
        sum += &term;
        term = divide(&(term * numerator), &denominator.into(), scale);
    }
    sum
}

pub fn format(number: &BigDecimal, base: u32) -> Result<String, String> {
    match base {
        _ if number.is_zero() => Ok("0".into()),
        10 => {
            let digits = number.abs().to_plain_string();
            Ok([
                if number.is_negative() { "-" } else { "" },
                digits.trim_start_matches('0'),
            ]
            .concat())
        }
        _ if places(number) == 0 => Ok(shifted(number, 0).to_str_radix(base).to_uppercase()),
        _ => Err("fractions are supported in base 10 only".into()),
    }
}
