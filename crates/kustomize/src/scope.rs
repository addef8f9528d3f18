//! The folder that is being built, and reading files from it.

use std::io::{self, ErrorKind};

use crate::Decrypt;
use crate::budget::Budget;
use crate::error::{Error, Locate, Location, Problem};
use crate::files::{Entry, Files, join};
use crate::kustomization::Kustomization;
use crate::read::{At, Dialect};
use crate::resource::Resource;

pub(crate) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_NESTING: usize = 64;

/// What a file costs besides its content, so that the number of reads is bounded too.
pub(crate) const FILE_BYTES: usize = 16 << 10;

/// What all folders of a build share.
pub(crate) struct Inputs<'a> {
    files: &'a dyn Files,
    decrypt: Option<&'a dyn Decrypt>,
    budget: Budget,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(files: &'a dyn Files, decrypt: Option<&'a dyn Decrypt>) -> Self {
        Self { files, decrypt, budget: Budget::new(files.quota()) }
    }
}

pub(crate) struct Scope<'a> {
    inputs: &'a Inputs<'a>,
    parent: Option<&'a Scope<'a>>,
    pub(crate) folder: String,
    /// Its kustomization.
    pub(crate) file: Option<String>,
}

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) was_encrypted: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Plain,
    /// It may be encrypted, in the format that this name suggests.
    Secret(&'a str),
    SecretEnv,
}

impl<'a> Scope<'a> {
    pub(crate) fn root(inputs: &'a Inputs<'a>, folder: &str) -> Result<Self, Error> {
        let path = join(".", folder);
        let at = Location::of(&path);
        match inputs.files.entry(&path) {
            Ok(Entry::Folder(folder)) => Self::new(inputs, None, folder).at(&at),
            Err(error) if !is_absent(&error) => Err(unreadable(&path, error).at(&at)),
            _ => Err(Problem::NoFolder.at(&at)),
        }
    }

    /// Goes into a folder that has a kustomization.
    pub(crate) fn enter(&'a self, folder: String) -> Result<Self, Problem> {
        let chain = || std::iter::successors(Some(self), |scope| scope.parent);
        if chain().any(|scope| scope.folder == folder) {
            return Err(Problem::Cycle(folder));
        } else if chain().count() >= MAX_NESTING {
            return Err(Problem::Limit(MAX_NESTING, "nested kustomizations"));
        }
        let scope = Self::new(self.inputs, Some(self), folder)?;
        if scope.file.is_some() { Ok(scope) } else { Err(Problem::NoKustomization(scope.folder)) }
    }

    fn new(
        inputs: &'a Inputs<'a>,
        parent: Option<&'a Self>,
        folder: String,
    ) -> Result<Self, Problem> {
        Ok(Self { inputs, parent, file: kustomization_in(inputs.files, &folder)?, folder })
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.inputs.budget
    }

    pub(crate) fn files(&self) -> &dyn Files {
        self.inputs.files
    }

    pub(crate) fn locate<T>(&self, entry: &At<T>) -> Location {
        entry.place.locate(self.file.as_ref().unwrap_or(&self.folder))
    }

    pub(crate) fn kustomization(&self, dialect: Dialect) -> Result<Kustomization, Error> {
        let at = Location::of(&self.folder);
        let missing = || Problem::NoKustomization("the folder".to_owned()).at(&at);
        let path = self.file.as_ref().ok_or_else(missing)?;
        Kustomization::parse(&self.load(path).at(&at)?, path, dialect)
    }

    pub(crate) fn entry(&self, written: &str) -> Result<Entry, Problem> {
        let path = self.path(written)?;
        self.inputs.files.entry(&path).map_err(|error| match names_a_host(written) {
            true => remote(written),
            false => unreadable(&path, error),
        })
    }

    /// Reads the file that an entry `at` some place refers to.
    pub(crate) fn read(
        &self,
        written: &str,
        purpose: Purpose<'_>,
        at: &Location,
    ) -> Result<File, Error> {
        let path = self.path(written).at(at)?;
        let bytes = self.load(&path).at(at)?;
        let plain = match (self.inputs.decrypt, purpose) {
            (Some(decrypt), Purpose::Secret(name)) => decrypt.file(name, bytes.clone()),
            (Some(decrypt), Purpose::SecretEnv) => decrypt.env_file(&path, bytes.clone()),
            _ => return Ok(File { path, bytes, was_encrypted: false }),
        };
        let plain = plain.map_err(Problem::Decrypt).at(&Location::of(&path))?;
        Ok(File { path, was_encrypted: plain != bytes, bytes: plain })
    }

    /// Decrypts an object early. Once plain values are merged into it, it could not be decrypted any more.
    pub(crate) fn decrypt(&self, resource: &mut Resource) -> Result<(), Error> {
        let is_encrypted = resource.body.find("sops").is_some();
        let Some(decrypt) = self.inputs.decrypt.filter(|_| is_encrypted) else { return Ok(()) };
        let mut value = resource.body.to_json();
        let decrypted = decrypt.object(&mut value);
        decrypted
            .map_err(|error| Problem::Decrypt(error).about(resource.id()))
            .at(&resource.source)?;
        resource.body = (&value).into();
        Ok(())
    }

    fn path(&self, written: &str) -> Result<String, Problem> {
        if written.contains("://")
            || ["git@", "git::", "gh:"].iter().any(|it| written.starts_with(it))
        {
            return Err(remote(written));
        }
        Ok(join(&self.folder, written))
    }

    fn load(&self, path: &str) -> Result<Vec<u8>, Problem> {
        let bytes = self.inputs.files.read(path).map_err(|error| unreadable(path, error))?;
        self.budget().spend(FILE_BYTES + bytes.len())?;
        Ok(bytes)
    }
}

pub(crate) fn kustomization_in(files: &dyn Files, folder: &str) -> Result<Option<String>, Problem> {
    let mut found = None;
    for path in FILE_NAMES.map(|name| join(folder, name)) {
        match files.entry(&path) {
            Ok(Entry::File) if found.is_some() => {
                return Err(Problem::SeveralKustomizations(folder.to_owned()));
            }
            Ok(Entry::File) => found = Some(path),
            Err(error) if !is_absent(&error) => return Err(unreadable(&path, error)),
            _ => {}
        }
    }
    Ok(found)
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub(crate) fn unreadable(path: &str, error: io::Error) -> Problem {
    let error = if is_absent(&error) {
        io::Error::new(ErrorKind::NotFound, "it does not exist")
    } else {
        error
    };
    Problem::Read { path: path.to_owned(), error }
}

/// Git addresses that have no scheme.
fn names_a_host(written: &str) -> bool {
    written.starts_with("github.com") || written.contains("?ref=") || written.contains(".git/")
}

/// Leaves out the parts of an address that can hold credentials.
fn remote(address: &str) -> Problem {
    let public = address.split('?').next().and_then(|it| it.rsplit('@').next()).unwrap_or_default();
    Problem::Unsupported(format!("a remote file or base ({public})"))
}
