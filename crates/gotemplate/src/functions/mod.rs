//! The functions that every template has: Go's own and Sprig's.

mod builtin;
mod case;
mod cast;
mod crypto;
mod decimal;
mod dicts;
mod encoding;
mod lists;
mod logic;
mod math;
mod network;
mod paths;
mod prose;
mod random;
pub(crate) mod regex;
mod semver;
mod strings;
mod time;

pub(crate) use self::regex::RegexCache;
use crate::Function;

pub(crate) static GROUPS: &[&[Function]] = &[
    builtin::FUNCTIONS,
    case::FUNCTIONS,
    crypto::FUNCTIONS,
    dicts::FUNCTIONS,
    encoding::FUNCTIONS,
    lists::FUNCTIONS,
    logic::FUNCTIONS,
    math::FUNCTIONS,
    network::FUNCTIONS,
    paths::FUNCTIONS,
    prose::FUNCTIONS,
    random::FUNCTIONS,
    regex::FUNCTIONS,
    semver::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
];

/// Other names of the same functions. Most of Sprig's `must` forms return an error where the plain
/// form panics, and a template cannot tell the two apart.
pub(crate) static ALIASES: &[(&str, &str)] = &[
    ("biggest", "max"),
    ("date_in_zone", "dateInZone"),
    ("date_modify", "dateModify"),
    ("must_date_modify", "mustDateModify"),
    ("mustAppend", "append"),
    ("mustChunk", "chunk"),
    ("mustCompact", "compact"),
    ("mustDeepCopy", "deepCopy"),
    ("mustFirst", "first"),
    ("mustHas", "has"),
    ("mustInitial", "initial"),
    ("mustLast", "last"),
    ("mustMerge", "merge"),
    ("mustMergeOverwrite", "mergeOverwrite"),
    ("mustPrepend", "prepend"),
    ("mustPush", "append"),
    ("mustRegexFind", "regexFind"),
    ("mustRegexFindAll", "regexFindAll"),
    ("mustRegexReplaceAll", "regexReplaceAll"),
    ("mustRegexReplaceAllLiteral", "regexReplaceAllLiteral"),
    ("mustRegexSplit", "regexSplit"),
    ("mustRest", "rest"),
    ("mustReverse", "reverse"),
    ("mustSlice", "slice"),
    ("mustToRawJson", "toRawJson"),
    ("mustUniq", "uniq"),
    ("mustWithout", "without"),
    ("osBase", "base"),
    ("osClean", "clean"),
    ("osDir", "dir"),
    ("osExt", "ext"),
    ("osIsAbs", "isAbs"),
    ("push", "append"),
    ("trimall", "trimAll"),
    ("tuple", "list"),
];
