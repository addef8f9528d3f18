//! Exact decimal arithmetic, so that `addf 0.1 0.2` is `0.3`.

use num_bigint::{BigInt, Sign};

use crate::{Error, Result};

/// Places that a quotient keeps.
const DIVISION_PLACES: i64 = 16;
/// Far more than any float needs; bounds the time of one operation.
const MAX_DIGITS: u64 = 20_000;

/// `coefficient` times ten to the power of `exponent`.
pub(super) struct Decimal {
    coefficient: BigInt,
    exponent: i64,
}

impl Decimal {
    /// The shortest decimal that identifies the float.
    pub(super) fn new(number: f64) -> Result<Self> {
        let parse = |text: &str| {
            let (mantissa, exponent) = text.split_once('e')?;
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            Some(Self {
                coefficient: [whole, fraction].concat().parse::<i64>().ok()?.into(),
                exponent: exponent.parse::<i64>().ok()? - fraction.len() as i64,
            })
        };
        parse(&format!("{number:e}"))
            .ok_or_else(|| Error::new(format_args!("cannot calculate with {number}")))
    }

    pub(super) fn to_float(&self) -> f64 {
        format!("{}e{}", self.coefficient, self.exponent).parse().unwrap_or(0.0)
    }

    /// Roughly how many digits it takes to write out.
    pub(super) fn digits(&self) -> Result<u64> {
        match self.coefficient.bits() / 3 + self.exponent.unsigned_abs() {
            digits @ ..=MAX_DIGITS => Ok(digits),
            _ => Err(Error::new(format_args!("exceeded the limit of {MAX_DIGITS} decimal digits"))),
        }
    }

    /// The coefficient for an exponent that is no greater than its own.
    fn scaled_to(self, exponent: i64) -> BigInt {
        self.coefficient * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    pub(super) fn plus(self, other: Self) -> Result<Self> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { coefficient: self.scaled_to(exponent) + other.scaled_to(exponent), exponent })
    }

    pub(super) fn minus(self, other: Self) -> Result<Self> {
        self.plus(Self { coefficient: -other.coefficient, ..other })
    }

    pub(super) fn times(self, other: Self) -> Result<Self> {
        Ok(Self {
            coefficient: self.coefficient * other.coefficient,
            exponent: self.exponent + other.exponent,
        })
    }

    /// Rounds half away from zero.
    pub(super) fn divided_by(mut self, divisor: Self) -> Result<Self> {
        if divisor.coefficient.sign() == Sign::NoSign {
            return Err(Error::new("decimal division by 0"));
        }
        self.exponent += DIVISION_PLACES;
        let exponent = self.exponent.min(divisor.exponent);
        let (dividend, divisor) = (self.scaled_to(exponent), divisor.scaled_to(exponent));
        let magnitude =
            (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
        let coefficient = BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude);
        Ok(Self { coefficient, exponent: -DIVISION_PLACES })
    }
}
