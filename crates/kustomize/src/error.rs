//! Why a build fails, and where.

use std::fmt;

use crate::DecryptError;

/// A place in the input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// A path as [`Files`](crate::Files) knows it, or a field of the overlay, such as `spec.patches[0]`.
    pub file: String,
    /// Counted from 1.
    pub line: Option<usize>,
}

impl Location {
    pub(crate) fn of(file: &str) -> Self {
        Self { file: file.to_owned(), line: None }
    }

    pub(crate) fn new(file: &str, line: usize) -> Self {
        Self { file: file.to_owned(), line: Some(line) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Input that cannot be built. The message names files, objects and fields, but quotes no data.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", location.as_ref().map(|it| format!("{it}: ")).unwrap_or_default())]
pub struct Error {
    location: Option<Location>,
    problem: Box<Problem>,
}

impl Error {
    /// Where the problem is. A [`Patch`](crate::Patch) that is used alone has no place.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// Whether the folder that was to be built does not exist.
    pub fn is_missing_folder(&self) -> bool {
        matches!(*self.problem, Problem::NoFolder)
    }

    /// Whether something remote could not be had, so that trying again may help.
    pub fn is_remote(&self) -> bool {
        matches!(*self.problem, Problem::Remote { .. })
    }

    pub(crate) fn alone(problem: Problem) -> Self {
        Self { location: None, problem: Box::new(problem) }
    }
}

/// For callers that read a selector, a patch or an overlay from a part of a resource.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::alone(Problem::Unreadable(error))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("it cannot be read: {0}")]
    Unreadable(serde_json::Error),
    #[error("there is no such folder")]
    NoFolder,
    #[error("cannot read {path}: {error}")]
    Read { path: String, error: std::io::Error },
    #[error("cannot get {address}: {error}")]
    Remote { address: String, error: std::io::Error },
    #[error("{0} has no kustomization.yaml")]
    NoKustomization(String),
    #[error("{0} has more than one kustomization file")]
    SeveralKustomizations(String),
    #[error("{0} includes itself")]
    Cycle(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("the build is past its limit of {0} {1}")]
    Limit(usize, &'static str),
    #[error("{}", .0.problem())]
    Yaml(pawl_yaml::Error),
    #[error("in line {line} of the inline text: {problem}")]
    Inline { line: usize, problem: Box<Problem> },
    #[error("{0}")]
    Setting(String),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the key {0:?} is given twice")]
    DuplicateKey(String),
    #[error("{object} is already defined at {first}")]
    DuplicateObject { object: String, first: Location },
    #[error("no object matches {0}")]
    NoMatch(String),
    #[error("more than one object matches {0}")]
    SeveralMatches(String),
    #[error("{object}: {problem}")]
    Object { object: String, problem: Box<Problem> },
    #[error("{path}: {problem}")]
    Field { path: String, problem: &'static str },
    #[error("{operation} {path}: {problem}")]
    Operation { operation: String, path: String, problem: String },
    #[error("{0:?} is not a regular expression")]
    Pattern(String),
    #[error("{0:?} is not a label selector")]
    Labels(String),
    #[error("the variable {name:?} {problem}")]
    Variable { name: String, problem: &'static str },
    #[error(
        "the variable {0:?} is not set (set it, give it a default, or write `$${{` for the text itself)"
    )]
    Unset(String),
    #[error("{0} is not read, because of how its name is spelled: rename it to kustomization.yaml")]
    MisspeltKustomization(String),
    #[error("cannot decrypt: {0}")]
    Decrypt(DecryptError),
}

impl Problem {
    pub(crate) fn at(self, location: &Location) -> Error {
        Error { location: Some(location.clone()), problem: Box::new(self) }
    }

    pub(crate) fn about(self, object: impl fmt::Display) -> Self {
        Self::Object { object: object.to_string(), problem: Box::new(self) }
    }

    pub(crate) fn field(path: &str, problem: &'static str) -> Self {
        Self::Field { path: path.to_owned(), problem }
    }
}

pub(crate) trait Locate<T> {
    fn at(self, location: &Location) -> Result<T, Error>;
}

impl<T> Locate<T> for Result<T, Problem> {
    fn at(self, location: &Location) -> Result<T, Error> {
        self.map_err(|problem| problem.at(location))
    }
}

/// A problem in a text whose name the reader does not know.
#[derive(Debug)]
pub(crate) struct Flaw {
    pub(crate) line: usize,
    pub(crate) problem: Problem,
}

impl Flaw {
    pub(crate) fn in_file(self, file: &str) -> Error {
        self.problem.at(&Location::new(file, self.line))
    }

    pub(crate) fn inline(self) -> Problem {
        Problem::Inline { line: self.line, problem: Box::new(self.problem) }
    }
}

impl From<pawl_yaml::Error> for Flaw {
    fn from(error: pawl_yaml::Error) -> Self {
        Self { line: error.line(), problem: Problem::Yaml(error) }
    }
}
