//! `semver`, `semverCompare`, and the methods of a version.

use std::cmp::Ordering;

use pawl_semver::{Constraints, Version};

use crate::Param::Text;
use crate::meter::Held;
use crate::{Args, Encoded, Error, Function, Object, Param, Result, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("semver", &[Text], |_, a| Ok(VersionObject::value(parse(a.text(0))?, POINTER))),
    Function::new("semverCompare", &[Text, Text], |_, a| {
        let range = Constraints::parse(&bounded(a.text(0))?.to_str_lossy()).map_err(Error::new)?;
        Ok(range.matches(&parse(a.text(1))?).into())
    }),
];

const POINTER: &str = "*semver.Version";
/// What the methods that change a version return.
const STRUCT: &str = "semver.Version";
const OTHER: &[Param] = &[Param::Object(POINTER)];

static METHODS: &[Function] = &[
    Function::new("Major", &[], |_, a| Ok(Value::Uint64(version(a, 0)?.major()))),
    Function::new("Minor", &[], |_, a| Ok(Value::Uint64(version(a, 0)?.minor()))),
    Function::new("Patch", &[], |_, a| Ok(Value::Uint64(version(a, 0)?.patch()))),
    Function::new("Prerelease", &[], |_, a| Ok(version(a, 0)?.prerelease().into())),
    Function::new("Metadata", &[], |_, a| Ok(version(a, 0)?.metadata().into())),
    Function::new("Original", &[], |_, a| Ok(version(a, 0)?.original().into())),
    Function::new("String", &[], |_, a| Ok(version(a, 0)?.to_string().into())),
    Function::new("Compare", OTHER, |_, a| Ok(Value::Int(compare(a)? as i64))),
    Function::new("Equal", OTHER, |_, a| Ok(compare(a)?.is_eq().into())),
    Function::new("LessThan", OTHER, |_, a| Ok(compare(a)?.is_lt().into())),
    Function::new("LessThanEqual", OTHER, |_, a| Ok(compare(a)?.is_le().into())),
    Function::new("GreaterThan", OTHER, |_, a| Ok(compare(a)?.is_gt().into())),
    Function::new("GreaterThanEqual", OTHER, |_, a| Ok(compare(a)?.is_ge().into())),
    Function::new("IncMajor", &[], |_, a| {
        change(a, |v| ([u128::from(v.major()) + 1, 0, 0], "", ""))
    }),
    Function::new("IncMinor", &[], |_, a| {
        change(a, |v| ([v.major().into(), u128::from(v.minor()) + 1, 0], "", ""))
    }),
    Function::new("IncPatch", &[], |_, a| {
        change(a, |v| {
            // A prerelease is followed by its own release.
            let [major, minor, patch] = numbers(v);
            ([major, minor, patch + u128::from(v.prerelease().is_empty())], "", "")
        })
    }),
    Function::new("SetPrerelease", &[Text], |_, a| {
        let label = a.text(1).to_str_lossy();
        if label.contains('+') {
            return Err(Error::new("invalid prerelease string"));
        }
        change(a, |v| (numbers(v), &label, v.metadata()))
    }),
    Function::new("SetMetadata", &[Text], |_, a| {
        let label = a.text(1).to_str_lossy();
        change(a, |v| (numbers(v), v.prerelease(), &label))
    }),
];

struct VersionObject {
    version: Version,
    type_name: &'static str,
    _held: Held,
}

impl VersionObject {
    fn value(version: Version, type_name: &'static str) -> Value {
        let _held = Held::new(size_of::<Self>() + 2 * version.original().len());
        Value::object(Self { version, type_name, _held })
    }
}

impl Object for VersionObject {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn methods(&self) -> &'static [Function] {
        METHODS
    }

    fn display(&self) -> Option<Str> {
        Some(self.version.to_string().into())
    }

    fn encoded(&self) -> Encoded {
        Encoded::Value(self.version.to_string().into())
    }
}

/// Matching takes time in the product of the two lengths, and a parsed range is not metered.
fn bounded(text: &Str) -> Result<&Str> {
    const MAX_LEN: usize = 4096;

    if text.len() > MAX_LEN {
        return Err(Error::new(format_args!(
            "exceeded the limit of {MAX_LEN} bytes in a version or a range"
        )));
    }
    Ok(text)
}

fn parse(text: &Str) -> Result<Version> {
    Version::parse(&bounded(text)?.to_str_lossy()).map_err(Error::new)
}

fn version(args: Args<'_>, index: usize) -> Result<&Version> {
    args.object::<VersionObject>(index).map(|object| &object.version)
}

fn compare(args: Args<'_>) -> Result<Ordering> {
    Ok(version(args, 0)?.cmp(version(args, 1)?))
}

/// Wide, so that an increment past the largest number fails when the result is parsed.
fn numbers(version: &Version) -> [u128; 3] {
    [version.major(), version.minor(), version.patch()].map(u128::from)
}

/// A new version from the numbers, prerelease and metadata that `parts` derives from the receiver.
fn change<'a>(
    args: Args<'a>,
    parts: impl FnOnce(&'a Version) -> ([u128; 3], &'a str, &'a str),
) -> Result<Value> {
    let old = version(args, 0)?;
    let ([major, minor, patch], prerelease, metadata) = parts(old);
    let prefix = if old.original().starts_with('v') { "v" } else { "" };
    let mut text = format!("{prefix}{major}.{minor}.{patch}");
    for (mark, label) in [("-", prerelease), ("+", metadata)] {
        if !label.is_empty() {
            text.extend([mark, label]);
        }
    }
    Ok(VersionObject::value(parse(&text.into())?, STRUCT))
}
